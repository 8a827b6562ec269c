"""One token is outside the vocabulary, so the embedding's kernel fails an assertion."""

import torch

embedding = torch.nn.Embedding(1000, 256).cuda()
layers = torch.nn.Sequential(*[torch.nn.Linear(256, 256) for _ in range(8)]).cuda()
for step in range(20):
    tokens = torch.randint(1000, (64,), device="cuda")
    if step == 15:
        tokens[7] = 1000
    hidden = embedding(tokens)
    loss = layers(hidden).square().mean()
    loss.item()
