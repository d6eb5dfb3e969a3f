"""The training loss still falls a little, since the network fits some of the noise.

The held-out rows have other noise, so the whole network makes them worse, and they give it
no share. What is served is then the line. Only rows that it has not seen can tell you that.
"""

from tfregress.experiments.line_plus_network import (
    best_share,
    descend,
    joined,
    layers_for,
    loss_on,
    points,
)


def answer() -> dict[str, float]:
    own, other = points(bump=0)
    line, network = layers_for(own)
    model = joined(line, network)
    losses = descend(model, own, rate=0.05, epochs=2000)
    return {
        "first loss": losses[0],
        "last loss": losses[-1],
        "val loss of the line": loss_on(other, line),
        "val loss with the whole network": loss_on(other, model),
        "share": best_share(line, network, other),
    }


if __name__ == "__main__":
    print(answer())
