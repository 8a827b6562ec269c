"""Generates tokens as a server does: one replay of a CUDA graph for each, and the token read back."""

from collections.abc import Callable

import torch

LAYERS = 6
HEAD_WIDTH = 64
VOCABULARY = 32_000


def random_tensor(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16) * shape[-1] ** -0.5


def normalized(state: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.rms_norm(state, [state.shape[-1]])


class Layer:
    """A decoder's layer, with its KV cache."""

    def __init__(self, width: int, context: int) -> None:
        self.attention_in = random_tensor(3 * width, width)
        self.attention_out = random_tensor(width, width)
        self.up = random_tensor(4 * width, width)
        self.down = random_tensor(width, 4 * width)
        self.keys = random_tensor(width // HEAD_WIDTH, context, HEAD_WIDTH)
        self.values = random_tensor(width // HEAD_WIDTH, context, HEAD_WIDTH)

    def __call__(
        self, state: torch.Tensor, position: torch.Tensor, is_future: torch.Tensor
    ) -> torch.Tensor:
        projected = normalized(state) @ self.attention_in.T
        query, key, value = (projected.view(3, -1, 1, HEAD_WIDTH)[i] for i in range(3))
        self.keys.index_copy_(1, position, key)
        self.values.index_copy_(1, position, value)
        scores = query @ self.keys.transpose(1, 2) * HEAD_WIDTH**-0.5
        weights = scores.masked_fill_(is_future, float("-inf")).softmax(-1)
        state = state + (weights @ self.values).view(1, -1) @ self.attention_out.T
        hidden = torch.nn.functional.gelu(normalized(state) @ self.up.T)
        return state + hidden @ self.down.T


class Decoder:
    """A model with one sequence under way. The decoder owns every tensor that its graph uses.

    A graph's shapes are fixed, so attention covers the whole cache, and every token costs the same.
    """

    def __init__(self, width: int, context: int) -> None:
        self.context = context
        self.embedding = random_tensor(VOCABULARY, width)
        self.unembedding = random_tensor(VOCABULARY, width)
        self.layers = [Layer(width, context) for _ in range(LAYERS)]
        self.token = torch.zeros(1, dtype=torch.long, device="cuda")
        self.position = torch.zeros(1, dtype=torch.long, device="cuda")
        self.positions = torch.arange(context, device="cuda")
        self.graph = torch.cuda.CUDAGraph()

    def decode(self) -> None:
        state = torch.nn.functional.embedding(self.token, self.embedding)
        is_future = self.positions.gt(self.position)
        for layer in self.layers:
            state = layer(state, self.position, is_future)
        self.token.copy_((normalized(state) @ self.unembedding.T).argmax(-1))
        self.position.add_(1).remainder_(self.context)

    def capture(self) -> None:
        # cuBLAS sets itself up at its first call on a stream, which a capture does not allow.
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            self.decode()
        torch.cuda.synchronize()
        with torch.cuda.graph(self.graph, stream=stream):
            self.decode()

    def generate(self) -> int:
        self.graph.replay()
        return int(self.token.item())


def prepare(width: int, context: int) -> Callable[[], int]:
    """Returns a function that generates one token."""
    torch.manual_seed(0)
    decoder = Decoder(width, context)
    decoder.capture()
    return decoder.generate
