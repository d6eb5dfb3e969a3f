"""adelie's lasso, for `outside.py`: python adelie_lasso.py FAMILY

Its `cv_grpnet` cannot be given folds or penalties. Like that, this holds rows out by their weights.
"""

import sys
import time

import adelie
import numpy as np

family = sys.argv[1]
y, alphas, folds = (np.fromfile(f"{name}.bin") for name in ("y", "alphas", "folds"))
X = np.fromfile("X.bin").reshape(-1, len(y)).T


def path(kept, alphas, tolerance, threads):
    loss = getattr(adelie.glm, family)(y, weights=kept / kept.sum())
    settings = {"tol": tolerance, "irls_tol": tolerance, "n_threads": threads}
    state = adelie.grpnet(
        X, loss, lmda_path=alphas, early_exit=False, progress_bar=False, **settings
    )
    return state.intercepts, state.betas


def held_out_losses(held, *settings):
    intercepts, betas = path(~held, alphas, *settings)
    used, target = np.unique(betas.indices), y[held, None]
    eta = X[np.ix_(held, used)] @ betas[:, used].toarray().T + intercepts
    losses = (eta - target) ** 2 if family == "gaussian" else np.logaddexp(0, eta) - target * eta
    return losses.mean(axis=0)


def fit(*settings):
    losses = [held_out_losses(folds == fold, *settings) for fold in np.unique(folds)]
    best = np.mean(losses, axis=0).argmin() if losses else 0
    intercepts, betas = path(np.ones(len(y)), alphas, *settings)
    return alphas[best], intercepts[best], *betas[best].toarray()[0]


print("ready", flush=True)
for line in sys.stdin:
    tolerance, threads = line.split()
    started, busy = time.perf_counter(), time.process_time()
    found = fit(float(tolerance), int(threads))
    print(time.perf_counter() - started, time.process_time() - busy, *found, flush=True)
