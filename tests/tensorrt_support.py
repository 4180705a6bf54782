"""Which ONNX nodes TensorRT can build, by `docs/operators.md` of onnx/onnx-tensorrt, for 10.15."""

import onnx

# Those of its supported operators that a network of this kind could use.
_OPERATORS = """
Abs Add And ArgMax AveragePool BatchNormalization Cast CastLike Ceil Clip Concat Constant
ConstantOfShape Conv DepthToSpace Div Equal Erf Exp Expand Flatten Floor Gather GatherElements
GatherND Gelu Gemm GlobalAveragePool Greater GreaterOrEqual Identity InstanceNormalization IsInf
IsNaN LayerNormalization LeakyRelu Less LessOrEqual Log MatMul Max MaxPool Min Mod Mul Neg Not Or
Pad Pow Range Reciprocal ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape Resize
Round Shape Sigmoid Sign Size Slice Softmax Split Sqrt Squeeze Sub Tanh Tile Transpose Unsqueeze
Where Xor QuantizeLinear DequantizeLinear
"""
_TRANSFORMS = (b"half_pixel", b"pytorch_half_pixel", b"asymmetric", b"align_corners")


def unsupported(path):
    """The operators in the file that are not listed, or break a listed restriction."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    typed = (*graph.input, *graph.value_info)
    as_bytes = {v.name for v in typed if v.type.tensor_type.elem_type == onnx.TensorProto.UINT8}
    stored = {weight.name: weight for weight in graph.initializer}
    found = set()
    for node in graph.node:
        given = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        fits = node.op_type in _OPERATORS.split() and not node.domain
        if as_bytes & set(node.input):  # Only the network's input may be of bytes.
            fits &= node.op_type in ("Cast", "Shape")
        if node.op_type == "Resize":
            fits &= given.get("mode", b"nearest") in (b"nearest", b"linear")
            fits &= given.get("coordinate_transformation_mode", b"half_pixel") in _TRANSFORMS
            fits &= not given.get("antialias")
        if node.op_type == "InstanceNormalization":
            fits &= set(node.input[1:]) <= set(stored)
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            scale, zero = (onnx.numpy_helper.to_array(stored[name]) for name in node.input[1:])
            fits &= zero.dtype == "int8" and not zero.any() and bool((scale > 0).all())
        if not fits:
            found.add(node.op_type)
    return found
