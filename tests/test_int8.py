"""Which tensors `--int8` rounds."""

from onnx.helper import make_graph, make_node

from mmuda.deploy.int8 import _keep_shortcuts_exact


def test_a_shortcut_reads_floats_and_the_layer_stays_between_its_roundings():
    steps = [
        ("QuantizeLinear", ["x"], "x8"),
        ("DequantizeLinear", ["x8"], "rounded x"),
        ("DequantizeLinear", ["w8"], "w"),
        ("Conv", ["rounded x", "w"], "y"),
        ("QuantizeLinear", ["y"], "y8"),
        ("DequantizeLinear", ["y8"], "rounded y"),
        ("Add", ["rounded x", "rounded y"], "sum"),
    ]
    graph = make_graph([make_node(op, given, [out], out) for op, given, out in steps], "g", [], [])
    _keep_shortcuts_exact(graph, ["y"])
    expected = [*(given for _, given, _ in steps[:-1]), ["x", "rounded y"]]
    assert [list(node.input) for node in graph.node] == expected
