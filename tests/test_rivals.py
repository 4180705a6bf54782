"""The papers' rivals against their equations, with no reversal layer and none of our losses."""

import math
import random
from functools import partial
from itertools import combinations

import pytest
import torch
import torch.nn.functional as F
from transcribing import CLASSES, Setting

from mmuda.methods import Network
from mmuda.methods.star import STAR
from mmuda.models import AFNBottleneck, BiDecoderSegmentor


def features(s, images, model=None):
    return (model or s.model).backbone(images)


def logits(s, f, model=None):
    """Of each head; a segmentor's at the images' size."""
    heads = (model or s.model).heads
    if torch.is_tensor(f):
        return [head(f) for head in heads]
    return [enlarged(head(f)) for head in heads]


def enlarged(maps, align_corners=False):
    return F.interpolate(maps, (32, 36), mode="bilinear", align_corners=align_corners)


def predicted(s, f, model=None):
    return (sum(logits(s, f, model)) / 2).softmax(1)


def supervised(s, heads, labels=None):
    labels = s.labels if labels is None else labels
    return sum(F.cross_entropy(z, labels, ignore_index=255) for z in heads)


def both(s):
    fs, ft = features(s, s.source), features(s, s.target)
    return fs, ft, predicted(s, fs), predicted(s, ft), supervised(s, logits(s, fs))


def bce(verdicts, is_source, reduction="mean"):
    truth = torch.full_like(verdicts, is_source)
    return F.binary_cross_entropy_with_logits(verdicts, truth, reduction=reduction)


def entropy(p):
    return -(p * p.log()).sum(1)


def added(term):
    """A method whose term joins the source's loss."""

    def iteration(s, progress):
        *outputs, source = both(s)
        loss = source + term(*outputs, progress=progress)
        s.descend(backbone=loss, heads=loss)

    return iteration


def kernel(f):
    distances = (f[:, None] - f).square().sum(2)
    m = distances.mean().item()
    return sum((-distances / (2 * a * m)).exp() for a in (1 / 8, 1 / 4, 1 / 2, 1, 2))


def dan(fs, ft, ps, pt, progress):
    k, n = kernel(torch.cat([fs, ft])), len(fs)
    pairs = [(i, (i + 1) % n) for i in range(n)]
    return sum(k[i, j] + k[n + i, n + j] - k[i, n + j] - k[j, n + i] for i, j in pairs) / n


def jan(fs, ft, ps, pt, progress):
    p, n = torch.cat([ps, pt]), len(fs)
    k = kernel(torch.cat([fs, ft])) * (-(p[:, None] - p).square().sum(2) / (2 * 0.92**2)).exp()
    apart = ~torch.eye(n, dtype=torch.bool)
    return k[:n, :n][apart].mean() + k[n:, n:][apart].mean() - 2 * k[:n, n:].mean()


def minent(fs, ft, ps, pt, progress):
    return entropy(pt).mean() / math.log(CLASSES)


def bnm(fs, ft, ps, pt, progress):
    return -torch.linalg.eigvalsh(pt.T @ pt).sqrt().sum() / CLASSES


def mcc(fs, ft, ps, pt, progress):
    p = (pt.log() / 2.5).softmax(1)
    w = 1 + (-entropy(p.detach())).exp()
    m = p.T @ torch.diag(len(p) * w / w.sum()) @ p
    m = m / m.sum(1, keepdim=True)
    return (m.sum() - m.trace()) / CLASSES


def afn(fs, ft, ps, pt, progress):
    """The gradient of (‖f‖ − sg‖f‖ − 1)² is that of −2‖f‖."""
    return -0.05 * 2 * (fs.norm(dim=1).mean() + ft.norm(dim=1).mean())


def afn_with_entropy(fs, ft, ps, pt, progress):
    return afn(fs, ft, ps, pt, progress) + 0.1 * entropy(pt).mean()


def tpn(fs, ft, ps, pt, progress):
    f, n = torch.cat([fs, ft]), len(fs)

    def p(groups):
        means = torch.stack([f[rows].mean(0) for rows in groups])
        return (-(f[:, None] - means).square().sum(2) / math.sqrt(5)).softmax(1)

    own = [list(range(c, n, CLASSES)) for c in range(CLASSES)]
    theirs = [[i for i in range(n, 2 * n) if p(own)[i, c] > 0.6] for c in range(CLASSES)]
    shared = [c for c in range(CLASSES) if theirs[c]]
    assert len(shared) > 1
    sets = [[own[c], theirs[c], own[c] + theirs[c]] for c in shared]
    k, loss = kernel(f), -p(own)[range(n), torch.arange(n) % CLASSES].log().mean()
    for first, second in combinations(zip(*sets, strict=True), 2):
        for a, b in zip(first, second, strict=True):
            loss += (k[a][:, a].mean() + k[b][:, b].mean() - 2 * k[a][:, b].mean()) / len(shared)
        for a, b in ((p(first), p(second)), (p(second), p(first))):
            loss += (a * (a / b).log()).sum(1).mean() / 2
    return loss


def self_training(fs, ft, ps, pt, progress):
    top = pt.max(1).values
    assert 0 < (top > 0.5).sum() < len(top)
    return -math.tanh(10 * progress) * top[top > 0.5].log().mean()


def adversarial(term, scale=1):
    """The discriminator lowers the term, and the backbone raises it."""

    def iteration(s, progress):
        fs, ft, ps, pt, source = both(s)
        loss = term(s.method, torch.cat([fs, ft]), torch.cat([ps, pt]).detach())
        lam = scale * math.tanh(10 * progress)
        s.descend(backbone=source - lam * loss, heads=source, discriminator=loss)

    return iteration


def domain_losses(verdicts):
    return torch.cat([bce(verdicts[:12], 1, "none"), bce(verdicts[12:], 0, "none")])[:, 0]


def cdan(method, f, p):
    product = torch.stack([torch.kron(a, b) for a, b in zip(p, f, strict=True)])
    return domain_losses(method.discriminator(product)).mean()


def projected_cdan_e(method, f, p):
    joined = (f @ method.of_features) * (p @ method.of_classes) / 32
    w = 1 + (-entropy(p)).exp()
    return (w * domain_losses(method.discriminator(joined))).sum() / w.sum()


def mada(method, f, p):
    critics = enumerate(method.discriminator)
    return sum(domain_losses(critic(p[:, [c]] * f)).mean() for c, critic in critics)


def mdd(method, f, p):
    agreement = method.discriminator(f).softmax(1)[range(24), p.argmax(1)]
    return -4 * agreement[:12].log().mean() - (1 - agreement[12:] + 1e-6).clamp(max=1).log().mean()


def adda(s, progress):
    f = torch.cat([features(s, s.source, s.start), features(s, s.target)])
    loss = domain_losses(s.method.discriminator(f)).mean()
    s.descend(backbone=-2 * math.tanh(10 * progress) * loss, discriminator=loss)


def jada(s, progress):
    fs, ft, _, _, source = both(s)
    domain = domain_losses(s.method.discriminator(torch.cat([fs, ft]))).mean()
    apart, lam = l1(*(z.softmax(1) for z in logits(s, ft))), math.tanh(5 * progress)
    s.descend(backbone=source - lam * (domain - apart), heads=source - apart, discriminator=domain)


def tat(s, progress):
    critic = s.method.discriminator
    fs, ft = (features(s, images).detach() for images in (s.source, s.target))

    def ascend(f, origin, size, loss):
        for _ in range(4):
            f = f + size * (torch.func.grad(loss)(f) - 0.2 * (f - origin)).detach()
        return f

    moved_source = ascend(fs, fs, 2, lambda f: bce(critic(f), 1))
    moved_source = ascend(moved_source, fs, 3, lambda f: supervised(s, logits(s, f)))
    moved_target = ascend(ft, ft, 2, lambda f: bce(critic(f), 0))
    loss = supervised(s, logits(s, fs)) + supervised(s, logits(s, moved_source))
    loss += (predicted(s, moved_target) - predicted(s, ft)).square().sum()
    loss += 0.1 * entropy(predicted(s, ft)).mean()
    s.descend(heads=loss, discriminator=0.5 * (bce(critic(fs), 1) + bce(critic(ft), 0)))


def mean_teacher(s, progress):
    def view():
        moves = [(random.randint(-1, 1), random.randint(-1, 1)) for _ in s.target]
        images = [
            image[:, (torch.arange(8) + y).clamp(0, 7)][..., (torch.arange(8) + x).clamp(0, 7)]
            for image, (y, x) in zip(s.target, moves, strict=True)
        ]
        return torch.stack(images) + 0.1 * torch.randn_like(s.target)

    taught = predicted(s, features(s, view(), s.start), s.start).detach()
    p, kept = predicted(s, features(s, view())), taught.max(1).values > 0.5
    assert 0 < kept.sum() < 12
    loss = both(s)[-1] + 3 * (p - taught)[kept].square().sum() / 12
    even = torch.full_like(p[0], 1 / CLASSES)
    loss += 0.01 * kept.double().mean() * F.binary_cross_entropy(p.mean(0), even)
    s.descend(backbone=loss, heads=loss)
    for teacher, student in zip(s.start.parameters(), s.model.parameters(), strict=True):
        teacher.data = 0.99 * teacher.data + 0.01 * student.data


def l1(p1, p2):
    return (p1 - p2).abs().mean()


def cdd(p1, p2):
    return 1 - (p1 * p2).sum(1).mean()


def swd(p1, p2):
    axes = torch.randn(256, CLASSES, dtype=torch.float64)
    axes /= axes.norm(dim=1, keepdim=True)
    first, second = (p.movedim(1, -1).reshape(-1, CLASSES) @ axes.T for p in (p1, p2))
    return F.l1_loss(first.sort(0).values, second.sort(0).values)


def two_draws(s, f):
    head = s.model.heads[0]
    names = ["2"] if torch.is_tensor(f) else ["branches.0", "branches.1"]
    draws = [{}, {}]
    for name, rho in zip(names, s.method.spread, strict=True):
        for draw in draws:
            noise = (1 + (rho - 2).exp()).log() * torch.randn_like(rho)
            draw[f"{name}.weight"] = head.get_submodule(name).weight + noise
    heads = [torch.func.functional_call(head, draw, (f,)) for draw in draws]
    return heads if torch.is_tensor(f) else [*map(enlarged, heads)]


def three_steps(s, progress, apart, heads=logits, k=4):
    def target(coarse=False):
        f = features(s, s.target)
        return [z.softmax(1) for z in ([h(f) for h in s.model.heads] if coarse else heads(s, f))]

    def regularised():
        source, p = supervised(s, heads(s, features(s, s.source))), target()
        shares = [x.transpose(0, 1).flatten(1).mean(1) for x in p]
        return source - 0.01 * sum((share + 1e-6).log().mean() for share in shares), p

    at_cells = apart is swd and s.labels.ndim > 1
    of_heads = [name for name in s.parts if name != "backbone"]
    s.descend(**dict.fromkeys(s.parts, regularised()[0]))
    loss, p = regularised()
    s.descend(**dict.fromkeys(of_heads, loss - apart(*(target(True) if at_cells else p))))
    for _ in range(k):
        s.descend(backbone=apart(*target(at_cells)))
    if heads is two_draws:
        s.model.heads[1].load_state_dict(s.model.heads[0].state_dict())


def output_space(s, progress, to_map):
    fs, ft, ps, pt, source = both(s)
    levels = [(ps, pt, 0.5)]
    if s.method.multi_level:
        zs, zt = (enlarged(s.method.auxiliary(f[:1])) for f in (fs, ft))
        levels.append((zs.softmax(1), zt.softmax(1), 0.1))
        source = source + 0.1 * supervised(s, [zs])
    telling = 0
    for critic, (ps, pt, weight) in zip(s.method.discriminator, levels, strict=True):
        source = source + weight * bce(critic(to_map(pt)), 1)
        telling += (bce(critic(to_map(ps)), 1) + bce(critic(to_map(pt)), 0)) / 2
    s.descend(**dict.fromkeys(s.parts, source) | {"discriminator": telling})


def self_information(p):
    return -p * p.log2() / math.log2(CLASSES)


def clan(s, progress, heads=logits):
    zs, zt = (heads(s, features(s, images)) for images in (s.source, s.target))
    ds, dt = (enlarged(s.method.discriminator(sum(z).softmax(1)), True)[:, 0] for z in (zs, zt))
    p1, p2 = (z.softmax(1) for z in zt)
    w = 0.4 + 40 * (1 - (p1 * p2).sum(1) / p1.norm(dim=1) / p2.norm(dim=1)) if progress else 1
    a, b = (torch.nn.utils.parameters_to_vector(head.parameters()) for head in s.model.heads)
    fading = 0.5 * (w * bce(dt, 1, "none")).mean()
    fading += 0.02 * (1 + a @ b / a.norm() / b.norm()) if heads is logits else 0
    loss = supervised(s, zs) + (1 - progress) * fading
    telling = bce(ds, 1) + (w * bce(dt, 0, "none")).mean()
    s.descend(**dict.fromkeys(s.parts, loss) | {"discriminator": telling})
    if heads is two_draws:
        s.model.heads[1].load_state_dict(s.model.heads[0].state_dict())


def cbst(s, progress):
    """Two rounds. The batch repeats, so only the second iteration has seen any of the target."""
    loss = both(s)[-1]
    if round(3 * progress) == 1:
        f = features(s, s.target, s.start)
        confidence, classes = (sum(head(f) for head in s.start.heads) / 2).softmax(1).max(1)
        thresholds = []
        for c in range(CLASSES):
            ranked = confidence[classes == c].sort(descending=True).values
            if not len(ranked):
                thresholds.append(math.inf)
                continue
            nats = -math.log(1 - ranked[math.ceil(0.2 * len(ranked)) - 1].item())
            thresholds.append(1 - math.exp(-math.floor(64 * nats) / 64))
        thresholds = torch.tensor(thresholds, dtype=torch.float64).view(
            -1, *[1] * (classes.ndim - 1)
        )
        ratios, labels = (predicted(s, f, s.start) / thresholds).max(1)
        assert (ratios >= 1).any()
        labels = labels.masked_fill(ratios < 1, 255)
        loss = loss + supervised(s, logits(s, features(s, s.target)), labels)
    s.descend(backbone=loss, heads=loss)


def star(apart):
    return partial(three_steps, apart=apart, heads=two_draws, k=5)


SMALL, MAPS = dict(hidden=7), dict(weight=0.5, width=2)
EITHER_TASK = [
    (dict(type="MinEnt"), added(minent)),
    (dict(type="MCD"), partial(three_steps, apart=l1)),
    (dict(type="SWD"), partial(three_steps, apart=swd)),
    (dict(type="STAR"), star(l1)),
    (dict(type="CBST", rounds=2), cbst),
]
CLASSIFICATION = [
    (dict(type="DAN"), added(dan)),
    (dict(type="JAN"), added(jan)),
    (dict(type="BNM"), added(bnm)),
    (dict(type="MCC"), added(mcc)),
    (dict(type="AFN"), added(afn)),
    (dict(type="AFN", entropy_weight=2), added(afn_with_entropy)),
    (dict(type="TPN", weight=1), added(tpn)),
    (dict(type="SelfTraining", threshold=0.5), added(self_training)),
    (
        dict(type="DANN", **SMALL),
        adversarial(lambda m, f, p: domain_losses(m.discriminator(f)).mean()),
    ),
    (dict(type="CDAN", **SMALL), adversarial(cdan)),
    (
        dict(type="CDAN", entropy_weights=True, largest_product=9, **SMALL),
        adversarial(projected_cdan_e),
    ),
    (dict(type="MADA", **SMALL), adversarial(mada)),
    (dict(type="MDD", **SMALL), adversarial(mdd, scale=0.1)),
    (dict(type="ADDA", **SMALL), adda),
    (dict(type="JADA", **SMALL), jada),
    (dict(type="TAT", steps=4, consistency=12, **SMALL), tat),
    (dict(type="MeanTeacher", threshold=0.5), mean_teacher),
    (dict(type="STAR", discrepancy="swd"), star(swd)),
    (dict(type="STAR", discrepancy="cdd"), star(cdd)),
]
SEGMENTATION = [
    (dict(type="AdaptSegNet", **MAPS), partial(output_space, to_map=torch.clone)),
    (dict(type="AdaptSegNet", multi_level=True, **MAPS), partial(output_space, to_map=torch.clone)),
    (dict(type="AdvEnt", multi_level=True, **MAPS), partial(output_space, to_map=self_information)),
    (dict(type="CLAN", **MAPS), clan),
    (dict(type="STAROnCLAN", **MAPS), partial(clan, heads=two_draws)),
]
CASES = [
    pytest.param(task, method, iteration, id=f"{task} {' '.join(map(str, method.values()))}")
    for task, own in (("classification", CLASSIFICATION), ("segmentation", SEGMENTATION))
    for method, iteration in (*EITHER_TASK, *own)
]


@pytest.mark.parametrize(("task", "method", "iteration"), CASES)
def test_three_iterations_equal_the_transcription(task, method, iteration):
    ours = Setting(task, **method).train()
    assert ours.distance(Setting(task, **method).transcribe(iteration)) < 1e-9
    off = {"alpha" if hasattr(ours.method, "alpha") else "weight": 0}
    assert ours.distance(Setting(task, **method | off).train(), "backbone", "heads") > 1e-8


def test_mada_aligns_nothing_for_a_class_that_no_sample_has():
    method = Setting("classification", type="MADA", **SMALL).method
    scores = torch.tensor([7.0, 0, 0], dtype=torch.float64).expand(24, -1)
    f = torch.randn(24, 5, dtype=torch.float64, requires_grad=True)
    method.discriminator[0][-1].weight.data.zero_()  # only the two absent classes pull
    method.domain_losses(f, scores).sum().backward()
    assert 0 < f.grad.abs().max() < 0.01


def test_addas_discriminator_cannot_tell_the_domains_by_dropout():
    plain, dropping = (Setting("classification", type="ADDA", **SMALL) for _ in range(2))
    dropping.model.backbone.append(torch.nn.Dropout(0.5))
    assert dropping.train().distance(plain.train()) == 0
    assert all(module.training for module in dropping.model.modules())


@pytest.mark.parametrize(("channels", "like"), [(4, 4 * 18), (512, 256), (2048, 256)])
def test_stars_noise_in_a_segmentor_is_at_most_the_digit_heads(channels, like):
    torch.manual_seed(0)
    head = dict(type="mmuda.DeepLabV2Head", in_channels=channels, dilations=(1, 2), num_classes=200)
    backbone = dict(type="mmuda.MLP", in_channels=1, out_channels=1)
    net, method = Network(BiDecoderSegmentor(backbone, head), "abc"), STAR()
    method.build(net)
    first, second = method._two_draws(net, [torch.ones(1, channels, 5, 5)])
    spread = (first - second)[..., 2, 2].std().item() / 2**0.5
    assert spread == pytest.approx(math.log1p(math.exp(-2)) * like**0.5, rel=0.15)


def test_afns_bottleneck_gives_one_length_whatever_the_inputs_scale_or_the_mode():
    torch.manual_seed(0)
    bottleneck, f = AFNBottleneck(8, 1000), torch.randn(256, 8)
    for _ in range(60):  # until the running statistics have settled
        bottleneck(f)
    tested = bottleneck.eval()(f)
    for rows in (tested, bottleneck.train()(f), bottleneck(100 * f)):
        assert rows.square().mean().item() == pytest.approx(0.5, rel=0.05)
