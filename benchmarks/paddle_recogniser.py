"""Saves a text recogniser of the size of PP-OCR's mobile ones, with random weights.

    python benchmarks/paddle_recogniser.py FOLDER

It needs Paddle 3. The layers are those of the tests' `json_ocr`: MobileNetV3, here the small one at
half width, then self-attention, a BiLSTM, and a softmax over the characters.
"""

import sys

import paddle
from paddle import nn
from paddle.nn import functional

# Each block's kernel, inner and outer widths, whether it has a gate, activation, and stride down.
BLOCKS = [
    (3, 8, 8, True, nn.ReLU, 1),
    (3, 40, 16, False, nn.ReLU, 2),
    (3, 48, 16, False, nn.ReLU, 1),
    (5, 48, 24, True, nn.Hardswish, 2),
    (5, 120, 24, True, nn.Hardswish, 1),
    (5, 120, 24, True, nn.Hardswish, 1),
    (5, 64, 24, True, nn.Hardswish, 1),
    (5, 72, 24, True, nn.Hardswish, 1),
    (5, 144, 48, True, nn.Hardswish, 2),
    (5, 288, 48, True, nn.Hardswish, 1),
    (5, 288, 48, True, nn.Hardswish, 1),
]
FEATURES, WIDTH, HEADS, HIDDEN, CHARACTERS = 288, 120, 8, 48, 6625


def conv(inputs, outputs, kernel=1, stride=1, groups=1, act=nn.Identity):
    layer = nn.Conv2D(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias_attr=False)
    return nn.Sequential(layer, nn.BatchNorm2D(outputs), act())


class Block(nn.Layer):
    def __init__(self, inputs, kernel, inner, outputs, has_gate, act, stride):
        super().__init__()
        self.expand = conv(inputs, inner, act=act)
        self.depthwise = conv(inner, inner, kernel, (stride, 1), inner, act)
        self.gate = has_gate and nn.Sequential(
            nn.AdaptiveAvgPool2D(1),
            nn.Conv2D(inner, inner // 4, 1),
            nn.ReLU(),
            nn.Conv2D(inner // 4, inner, 1),
            nn.Hardsigmoid(),
        )
        self.project = conv(inner, outputs)
        self.is_residual = stride == 1 and inputs == outputs

    def forward(self, x):
        y = self.depthwise(self.expand(x))
        y = self.project(y * self.gate(y) if self.gate else y)
        return x + y if self.is_residual else y


class Attention(nn.Layer):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.project = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 2 * WIDTH),
            nn.Swish(),
            nn.Linear(2 * WIDTH, WIDTH),
        )

    def forward(self, x):
        size = WIDTH // HEADS
        qkv = self.qkv(x).reshape([0, -1, 3, HEADS, size]).transpose([2, 0, 3, 1, 4])
        weights = functional.softmax((qkv[0] * size**-0.5) @ qkv[1].transpose([0, 1, 3, 2]))
        x = x + self.project((weights @ qkv[2]).transpose([0, 2, 1, 3]).reshape([0, -1, WIDTH]))
        return x + self.mlp(x)


class Recogniser(nn.Layer):
    def __init__(self):
        super().__init__()
        widths = [8, *(block[2] for block in BLOCKS)]
        self.backbone = nn.Sequential(
            conv(3, widths[0], 3, 2, act=nn.Hardswish),
            *(Block(width, *block) for width, block in zip(widths, BLOCKS, strict=False)),
            conv(widths[-1], FEATURES, act=nn.Hardswish),
            nn.MaxPool2D(2),
            conv(FEATURES, WIDTH, act=nn.Swish),
        )
        self.attention = Attention()
        self.lstm = nn.LSTM(WIDTH, HIDDEN, direction="bidirect")
        self.classify = nn.Linear(2 * HIDDEN, CHARACTERS)

    def forward(self, x):
        columns = self.backbone(x).flatten(2).transpose([0, 2, 1])
        return functional.softmax(self.classify(self.lstm(self.attention(columns))[0]))


def main(folder):
    paddle.seed(0)
    model = Recogniser()
    for _ in range(40):  # the batch norms learn their statistics, so that no signal fades away
        model.backbone(paddle.randn([2, 3, 48, 16]))
    # Scores far apart, or every answer would be within the tolerance of any other.
    model.classify.weight.set_value(paddle.randn([2 * HIDDEN, CHARACTERS]))
    model.eval()
    images = paddle.static.InputSpec([None, 3, 48, None], "float32", "x")
    paddle.jit.save(model, f"{folder}/model", input_spec=[images])


if __name__ == "__main__":
    main(sys.argv[1])
