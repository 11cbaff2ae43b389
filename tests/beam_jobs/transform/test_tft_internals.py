"""Each of these fails when tensorflow-transform changes what `tft_internals` relies on."""

import os

from beam_jobs.transform.users.tft_internals import SAVED_METADATA, tf, tft, trace


def test_a_function_is_traced_without_running_its_analyzers():
    def function(inputs):
        return {"z": tft.scale_to_z_score(inputs["x"])}

    graph, inputs, outputs = trace(function, {"x": tf.TensorSpec([None], tf.float32)})
    assert inputs["x"].graph is outputs["z"].graph is graph
    assert outputs["z"].shape.as_list() == [None]


def test_the_outputs_schema_is_moved_to_where_the_library_reads_it(shop):
    built = shop.build_whole("x\n1\n3\n", normalize="x")
    folder = built.folder / built.manifest["transform"]["path"]
    assert list(tft.TFTransformOutput(str(folder)).transformed_feature_spec()) == ["x"]
    assert not list(folder.rglob(SAVED_METADATA))


def test_the_process_keeps_keras_3():
    assert "TF_USE_LEGACY_KERAS" not in os.environ and tf.keras.version().startswith("3")
