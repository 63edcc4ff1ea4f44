"""Makes ONNX models, and holds their imports to ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import tosa_deploy as td
from tosa_deploy.importers.imported import ImportOptions
from tosa_deploy.importers.onnx import import_onnx
from tosa_deploy.sim import Simulation

onnxruntime.set_default_logger_severity(4)


class Net:
    """`net.Relu(x)` adds a node and gives its output's name. An array becomes an initializer."""

    def __init__(self, opset=19, seed=0):
        self.opset, self.random = opset, np.random.default_rng(seed)
        self.feeds, self.nodes, self.constants = {}, [], []

    def normal(self, *shape, scale=1.0):
        return np.asarray(self.random.standard_normal(shape) * scale, np.float32)

    def weights(self, *shape):
        return self.normal(*shape, scale=np.prod(shape[1:]) ** -0.5)

    def input(self, *shape, values=None):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = self.normal(*shape) if values is None else np.asarray(values)
        return name

    def __getattr__(self, kind):
        def add(*inputs, outputs=1, domain="", **attributes):
            names = [self._name(one) for one in inputs]
            results = [f"{kind}{len(self.nodes)}_{index}" for index in range(outputs)]
            self.nodes.append(helper.make_node(kind, names, results, results[0], domain=domain, **attributes))
            return results if outputs > 1 else results[0]

        return add

    def _name(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def model(self, *outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape)
            for name, values in self.feeds.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", inputs, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def imported(model, **options):
    return import_onnx(model.SerializeToString(), "model.onnx", ImportOptions(**options))


def runtime(content, feeds, inner=()):
    """ONNX Runtime's outputs by name, and the named inner tensors."""
    model = onnx.load_model_from_string(content)
    names = [output.name for output in model.graph.output]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner if name not in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    # Without this, its uint8 kernels saturate on some x86 processors.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return dict(zip((output.name for output in model.graph.output), session.run(None, feeds), strict=True))


def as_inputs(graph, feeds):
    return {tensor.name: np.asarray(feeds[tensor.name]).astype(tensor.dtype) for tensor in graph.inputs}


def run(graph, feeds, device="sim"):
    with td.open_device(device) as opened:
        return opened.load(graph).run(as_inputs(graph, feeds))


def assert_legal(graph):
    assert td.check(graph, td.Target(spec="1.0")).findings == []


def assert_near(ours, theirs, name, tolerance=1e-4):
    """Floats are held to a share of the largest value, and the rest exactly."""
    assert ours.shape == theirs.shape, name
    if theirs.dtype.kind == "f":
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=1e-6)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * largest, err_msg=name)
    else:
        np.testing.assert_array_equal(ours, theirs, err_msg=name)


def layer_pairs(result, feeds, isolated=False):
    """Each counterpart, our values and ONNX Runtime's. If `isolated`, layers get the runtime's inputs."""
    by_name = {one.name: one for one in result.counterparts}
    expected, pairs = runtime(result.content, feeds, [one.source for one in result.counterparts]), []

    def compare(operator, operands, results):
        results = list(results)
        for index, tensor in enumerate(operator.outputs):
            if one := by_name.get(tensor.name):
                theirs, axes = expected[one.source], one.axes or tuple(range(len(tensor.shape)))
                ours = results[index].view(tensor.dtype).transpose(axes)
                offset = 0 if tensor.unsigned else one.offset
                if ours.dtype.kind in "iu":
                    ours, theirs = ours.astype(np.int64) + offset, theirs.astype(np.int64)
                pairs.append((one, ours.reshape(theirs.shape), theirs))
                if isolated:
                    theirs = (theirs - offset if offset else theirs).reshape(ours.shape)
                    results[index] = theirs.transpose(np.argsort(axes)).astype(results[index].dtype)
        return results

    inputs = as_inputs(result.graph, feeds)
    Simulation(result.graph).invoke(
        [inputs[t.name].view(t.element.dtype) for t in result.graph.inputs], compare
    )
    return pairs


def assert_agrees(model, feeds, tolerance=1e-4, devices=("sim",), **options):
    """Outputs and inner tensors of a model that is not quantized. Returns the import."""
    result = imported(model, **options)
    assert_legal(result.graph)
    expected = runtime(result.content, feeds)
    for device in devices:
        outputs = run(result.graph, feeds, device)
        assert list(outputs) == list(expected)
        for name, theirs in expected.items():
            assert outputs[name].dtype == (np.int32 if theirs.dtype == np.int64 else theirs.dtype)
            assert_near(outputs[name], theirs, name, tolerance)
    for one, ours, theirs in layer_pairs(result, feeds):
        assert_near(ours, theirs, one.operator, tolerance)
    return result


def operator_names(graph):
    return [one.name for one in graph.main.walk() if not one.is_constant and one.name != "RESHAPE"]


def quantized(model, samples, folder, **settings):
    """By ONNX Runtime's static quantizer, calibrated on the samples."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        rest = iter(samples)

        def get_next(self):
            return next(self.rest, None)

    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "float.onnx")
    quantization.quantize_static(folder / "float.onnx", folder / "quantized.onnx", Reader(), **settings)
    return onnx.load(folder / "quantized.onnx")


def step_errors(result, feeds):
    """For each integer layer, given ONNX Runtime's inputs: how far its result is from the runtime's."""
    pairs = layer_pairs(result, feeds, isolated=True)
    return {one.operator: np.abs(ours - theirs) for one, ours, theirs in pairs if theirs.dtype.kind == "i"}
