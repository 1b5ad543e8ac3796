"""The shapes in signatures are true. Run as a module, this traces every model with all of them checked."""

import sys

from beartype import BeartypeConf, beartype

CHECKED = ["ops", "models", "metrics", "losses", "forecasting", "training.steps"]
check = beartype(conf=BeartypeConf(is_pep484_tower=True))  # An int is a float.


def test_the_shapes_in_signatures_hold():
    from tests.support import finish, start

    assert "a wrong shape is noticed" in finish(start([], module="tests.test_shapes"))


def trace_everything():
    import jax
    import jax.numpy as jnp
    import optax

    import pfg_jax as pfg
    from pfg_jax.forecasting import baselines, event_scores, scores
    from pfg_jax.forecasting.pipeline import Pipeline

    # Every size differs, so that one cannot pass for another.
    past, future = jnp.zeros((2, 3, 20, 28, 5)), jnp.zeros((2, 7, 20, 28, 5))
    levels = dict.fromkeys(("flow_widths", "feature_widths", "offset_widths", "head_widths"), (8, 16))
    models = [
        pfg.PFGNet(6, 2, 1, drop_path=0.1),
        pfg.PFGCast(6, 2, 1, out_frames=4),
        pfg.SimVP(6, 2, 9, 2),
        pfg.TAU(6, 2, 9, 2),
        pfg.FGDFPN(3, 5, **levels, magnitudes=(2.0, 1.0), blocks=1, residual=True),
    ]
    info = pfg.data.info_without_data(pfg.data.DataOptions(), (12, 16, 5))

    def use(model):
        variables = model.init(jax.random.key(0), past)
        state = pfg.create_state(
            model, optax.sgd(1.0), jax.random.key(0), past, variables["params"], collections=variables
        )
        pfg.train_step(state, past, future, loss="tau"), pfg.eval_step(state, past, future)
        pipeline = Pipeline(model.clone(target_channels=(4, 1), parent=None), info, 3, 1, (4, 1))
        given, target = pipeline.past_and_target(future[:, :4])
        forecast = pipeline.forecast(pipeline.model.init(jax.random.key(0), past), given, 1)
        for baseline in baselines.BASELINES.values():
            baseline.forecast(pipeline, given, 1)
        events = event_scores.event_scores(["a"], [3]) | {"power": event_scores.spectrum_score(False)}
        for score in (
            *(scores.STANDARD | scores.PUBLISHED | events).values(),
            scores.loss_score(pipeline, "mae"),
        ):
            score.parts(forecast, target, scores.limits_of(pipeline, [[0.5, 1]]))

    for backend in ("cpu", "tpu"):
        jax.default_backend = lambda backend=backend: backend
        jax.clear_caches()
        for model in models:
            jax.eval_shape(lambda model=model: use(model))
    jax.eval_shape(pfg.ops.separable_conv, past[0], jnp.zeros((7, 5)), jnp.zeros((9, 5)))
    try:
        pfg.losses.mse(past, future)
    except jaxtyping.TypeCheckError:
        print("a wrong shape is noticed")


if __name__ == "__main__":
    import jaxtyping

    import tests.test_shapes  # noqa: F401  The hook finds `check` under this name.

    sys.dont_write_bytecode = True
    jaxtyping.install_import_hook([f"pfg_jax.{name}" for name in CHECKED], "tests.test_shapes.check")
    trace_everything()
