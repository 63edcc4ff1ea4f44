"""Trains two small classifiers of handwritten digits, and writes them and their data beside this file.

pip install torch onnx onnxscript scikit-learn
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from sklearn.datasets import load_digits
from torch import nn

FOLDER = Path(__file__).parent
TEST_IMAGES = 400
CALIBRATION_IMAGES = 200


def convolutional_network():
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64, 10)),
    )


class RecurrentNetwork(nn.Module):
    """Reads an image one row at a time."""

    def __init__(self):
        super().__init__()
        self.gru, self.classifier = nn.GRU(8, 32, batch_first=True), nn.Linear(32, 10)

    def forward(self, image):
        rows, _ = self.gru(image.reshape(-1, 8, 8))
        return self.classifier(rows[:, -1])


def train(model, images, labels):
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 40)
    for _ in range(40):
        for batch in torch.randperm(len(images)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
        schedule.step()
    return model.eval()


def export(model, example, path):
    torch.onnx.export(
        model, (example,), path, input_names=["image"], output_names=["scores"], external_data=False
    )
    # The exporter notes a stack trace in each node, with the paths of this machine.
    exported = onnx.load(path)
    for node in exported.graph.node:
        node.ClearField("metadata_props")
    onnx.save(exported, path)


def main():
    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)[order]
    labels = torch.tensor(digits.target)[order]
    test, rest = slice(TEST_IMAGES), slice(TEST_IMAGES, None)
    np.savez_compressed(FOLDER / "test.npz", image=images[test], labels=labels[test])
    np.savez_compressed(FOLDER / "calibration.npz", image=images[rest][:CALIBRATION_IMAGES])
    for name, model in (("cnn", convolutional_network()), ("gru", RecurrentNetwork())):
        train(model, images[rest], labels[rest])
        export(nn.Sequential(model, nn.Softmax(dim=1)).eval(), images[:1], FOLDER / f"{name}.onnx")
        right = int((model(images[test]).argmax(dim=1) == labels[test]).sum())
        print(f"{name}: {right} of {TEST_IMAGES} right")


if __name__ == "__main__":
    main()
