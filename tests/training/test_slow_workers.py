"""Whether a worker is alive does not depend on how long its compiled call takes."""

import pytest

from tests.processes import finish, needs_signals, program, workers

pytestmark = pytest.mark.slow

SCRIPT = """
    import os, signal, time
    import tensorflow as tf
    from tfregress.training.cluster import current_team
    from tfregress.errors import ClusterError

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        current_team(timeout=60).share(tuple)
        team = current_team()
    team._timeout = 3

    @tf.function(autograph=False)
    def steps(count):
        def step():
            pause = tf.py_function(lambda: time.sleep(0.5 * team.rank) or 1.0, [], tf.float32)
            return tf.distribute.get_replica_context().all_reduce("SUM", tf.reshape(pause, []))

        def body(done, total):
            return done + 1, total + strategy.experimental_local_results(strategy.run(step))[0]

        return tf.while_loop(lambda done, _: done < count, body, (0, 0.0), parallel_iterations=1)[1]

    print("total", team.watch(lambda: float(steps(tf.constant(10)))), flush=True)

    def many_short_calls():
        time.sleep(1.5 * team.rank)  # So heartbeats and calls come in another order on each.
        return sum(float(quick()) for _ in range(20))

    quick = tf.function(lambda: strategy.reduce("SUM", strategy.run(lambda: tf.ones(())), None))
    print("total", team.watch(many_short_calls), flush=True)

    def freeze_midway():
        steps(tf.constant(1))
        if team.rank:
            os.kill(os.getpid(), signal.SIGSTOP)
        steps(tf.constant(1))

    try:
        team.watch(freeze_midway)
    except ClusterError as error:
        print(error, flush=True)
        os._exit(0)
"""


@needs_signals
def test_a_call_that_outlasts_the_timeout_is_waited_for_but_a_frozen_one_is_not():
    with workers(program(SCRIPT), 2) as (chief, _):
        assert finish(chief).startswith("total 20.0\ntotal 40.0\nAnother worker stopped answering")
