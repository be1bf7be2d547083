"""Saves a lexical analyser of a realistic size, with random weights.

    python benchmarks/paddle_tagger.py FOLDER

It needs Paddle 2. The layers are those of the tests' `rnn_tagger`, at the sizes of PaddleNLP's.
"""

import sys

import paddle
from paddle import nn

WORDS, WIDTH, TAGS = 20_000, 128, 59


class Tagger(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(WORDS, WIDTH, weight_attr=nn.initializer.Normal())
        self.gru = nn.GRU(WIDTH, WIDTH, num_layers=2, direction="bidirect")
        self.lstm = nn.LSTM(2 * WIDTH, WIDTH)
        self.emit = nn.Linear(WIDTH, TAGS, weight_attr=nn.initializer.Normal())
        self.transitions = self.create_parameter([TAGS, TAGS])

    def forward(self, words, lengths):
        hidden, _ = self.gru(self.table(words), sequence_length=lengths)
        hidden, _ = self.lstm(hidden * 2, sequence_length=lengths)
        return paddle.text.viterbi_decode(self.emit(hidden), self.transitions, lengths)


def main(folder):
    paddle.seed(0)
    model = Tagger()
    model.eval()
    words = paddle.static.InputSpec([None, None], "int64", "words")
    lengths = paddle.static.InputSpec([None], "int64", "lengths")
    paddle.jit.save(model, f"{folder}/inference", input_spec=[words, lengths])


if __name__ == "__main__":
    main(sys.argv[1])
