"""Linear and Embedding."""

from typing import Any, Self

from ...ops.families.elementwise import multiply
from ...ops.families.linear import embedding, fc
from ...ops.families.pooling import sequence_pool
from ...ops.families.shapes import reshape
from ...ops.primitives import LayerActivation, Reduction
from .weights import Seed, StateDict, StateSource, check_sizes, refuse_others, weight_and_bias


class Linear:
    """`act(x @ weight + bias)`. `weight` is `[in_features, out_features]`, as in Paddle."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        act: LayerActivation | None = None,
        weight: Any = None,
        bias: Any = None,
        seed: Seed = None,
    ) -> None:
        check_sizes(in_features=in_features, out_features=out_features)
        self.attrs = fc.attrs.parse({"act": act})
        self.weight, self.bias = weight_and_bias((in_features, out_features), weight, bias, seed)

    @classmethod
    def from_state_dict(
        cls, source: StateSource, prefix: str = "", *, act: LayerActivation | None = None
    ) -> Self:
        """The `torch.nn.Linear` called `prefix` in a safetensors file or a mapping."""
        state = StateDict(source, prefix)
        weight = state.tensor("weight").T
        refuse_others(state.tensors, ("weight", "bias"), "Linear")
        return cls(*weight.shape, act=act, weight=weight, bias=state.tensors.get("bias"))

    def __call__(self, x: Any) -> Any:
        return fc(x, self.weight, self.bias, **self.attrs)

    def __repr__(self) -> str:
        return f"Linear({self.weight.shape[0]}, {self.weight.shape[1]}, act={self.attrs['act']!r})"


class Embedding:
    """A row of `weight` for each id, and zeros for `padding_idx`: `ops.embedding`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        padding_idx: int | None = None,
        weight: Any = None,
        seed: Seed = None,
    ) -> None:
        check_sizes(num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        self.weight, _ = weight_and_bias((num_embeddings, embedding_dim), weight, None, seed)
        inputs = {"x": [0], "weight": self.weight}
        self.attrs = embedding.bind(inputs, {"padding_idx": padding_idx}).attrs

    @classmethod
    def from_state_dict(cls, source: StateSource, prefix: str = "") -> Self:
        """The `torch.nn.Embedding` called `prefix`. As there, every id gives its stored row."""
        state = StateDict(source, prefix)
        weight = state.tensor("weight")
        refuse_others(state.tensors, ("weight",), "Embedding")
        return cls(*weight.shape, weight=weight)

    def __call__(self, x: Any) -> Any:
        return embedding(x, self.weight, **self.attrs)

    def pool(self, ids: Any, weights: Any = None, *, pool_type: Reduction = "sum") -> Any:
        """One row for each sequence of ids, as from `torch.nn.EmbeddingBag`.

        Each id's row is first multiplied by its number in `weights`, which has the LoD of `ids`.
        """
        rows = self(ids)
        if weights is not None:
            rows = multiply(rows, reshape(weights, shape=[0, 1]))
        return sequence_pool(rows, pool_type=pool_type)

    def __repr__(self) -> str:
        rows, width = self.weight.shape
        return f"Embedding({rows}, {width}, padding_idx={self.attrs['padding_idx']})"
