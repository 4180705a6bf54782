"""DANN against its equations, with no reversal layer."""

import copy
import math

import literal
import runs
import torch
import torch.nn.functional as F


def test_three_iterations_equal_the_transcription(root):
    cfg = runs.shrunk("dann_r18_amazon-to-webcam")
    cfg.model.backbone.frozen_stages = -1
    cfg.optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.01))
    cfg.train_cfg.stage2.update(batch_size=4, schedule=None, method=dict(hidden=8, weight=0.7))
    runner, recorder = runs.record_stage2(cfg, root)

    model = literal.stock_copy(recorder.start)
    critic = torch.nn.Sequential(*copy.deepcopy(recorder.method.discriminator))
    for step, data in enumerate(recorder.data):
        images = torch.cat([literal.images_of(data[domain]) for domain in ("source", "target")])
        features = model.bottleneck(model.backbone(images)[0].mean((2, 3)))
        labels = data["source"]["labels"]
        supervised = sum(F.cross_entropy(head(features[:4]), labels) for head in model.heads) / 2
        p = critic(features).sigmoid()
        domain = -0.7 * (p[:4].log().mean() + (1 - p[4:]).log().mean()) / 2
        lam = 2 / (1 + math.exp(-20 * step / 3)) - 1
        (supervised - lam * domain).backward(inputs=[*model.parameters()], retain_graph=True)
        domain.backward(inputs=[*critic.parameters()])
        optimiser = torch.optim.SGD([*model.parameters(), *critic.parameters()], 0.01)
        optimiser.step()
        optimiser.zero_grad()
    assert literal.largest_difference(runner.model, model) < 1e-10
    assert literal.largest_difference(runner.train_loop.stage.method.discriminator, critic) < 1e-10
