"""DINOv2 (Oquab et al. 2024, https://arxiv.org/abs/2304.07193), of timm's blocks."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmuda.models.adapters import add_adapters, with_adapter_keys
from mmuda.models.feature_cache import FeatureCache, digest
from mmuda.registry import MODELS

PATCH, _TRAINED_GRID, _HEAD_WIDTH = 14, 37, 64
_TOKENS_PER_PASS = 512

_TRANSFORMERS_NAMES = {
    r"embeddings\.cls_token": "cls_token",
    r"embeddings\.position_embeddings": "pos_embed",
    r"embeddings\.patch_embeddings\.projection|patch_embed\.proj": "patch_embed",
    r"encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"^layernorm": "norm",
}


@MODELS.register_module()
class DINOv2(nn.Module):
    """Gives the images, then a map of patch features for each of `out_blocks`.

    Args:
        width, depth: 384 and 12 for the small one, 768 and 12 for base, 1024 and 24 for large.
        out_blocks: in rising order; -1 is the last. Any that a shallow network lacks are left out.
        pooled: give one vector instead: the last class token, then the mean patch token.
        trained_blocks: so many of the last blocks train, or all if there are fewer.
        adapter_rank: above 0, those blocks train only through adapters of this rank.
        cache_mb, cache_dir: on a CPU, keep the frozen blocks' results; see `FeatureCache`.
        in_channels: the number of bands.
        half_weights: round the pretrained weights to float16, which halves the checkpoints.
        stride: an even number of the image's pixels for each patch. Images are resized to suit.
        caches_training: False passes the cache by in training, where no image comes again.
    """

    least_side = 4  # of an image, with any of our necks

    def __init__(
        self,
        width: int = 384,
        depth: int = 12,
        out_blocks: Sequence[int] = (-1,),
        pooled: bool = False,
        trained_blocks: int = 0,
        adapter_rank: int = 0,
        cache_mb: float = 0,
        cache_dir: str | None = None,
        in_channels: int = 3,
        half_weights: bool = False,
        stride: int = PATCH,
        caches_training: bool = True,
    ) -> None:
        from timm.models.vision_transformer import Block  # takes seconds, and few runs need it

        super().__init__()
        if trained_blocks < (1 if adapter_rank else 0):
            raise ValueError("trained_blocks is 0 or more, and 1 or more with adapters")
        self.taps = [index + depth * (index < 0) for index in out_blocks if index >= -depth]
        if self.taps != sorted({*self.taps, depth - 1}) or self.taps[-1] != depth - 1:
            raise ValueError(f"out_blocks must rise, and end with the last of {depth} blocks")
        self.pooled, self.frozen_blocks = pooled, max(depth - trained_blocks, 0)
        self.half_weights, self.stride = half_weights, stride
        self.caches_training = caches_training
        self.out_channels = 2 * width if pooled else width
        norm: Any = partial(nn.LayerNorm, eps=1e-6)
        self.patch_embed = nn.Conv2d(in_channels, width, PATCH, PATCH)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, 1 + _TRAINED_GRID**2, width))
        self.blocks = nn.ModuleList(
            Block(width, width // _HEAD_WIDTH, qkv_bias=True, init_values=1.0, norm_layer=norm)
            for _ in range(depth)
        )
        self.norm = norm(width)
        self.requires_grad_(False)
        if adapter_rank:
            add_adapters(self.blocks[self.frozen_blocks :], adapter_rank)
        else:
            self.blocks[self.frozen_blocks :].requires_grad_(True)
        self._cache = FeatureCache(cache_mb, cache_dir) if cache_mb else None
        self._identity: str | None = None
        self.register_load_state_dict_post_hook(_forget_identity)

    def forward(self, images: Tensor) -> Tensor | tuple[Tensor, ...]:
        grid = [_patches_along(side, self.stride) for side in images.shape[2:]]
        frozen = self._recalled(images, grid)
        if self.pooled and self.frozen_blocks == len(self.blocks):
            return frozen
        *outputs, tokens = frozen.unbind(1)
        for index in range(self.frozen_blocks, len(self.blocks)):
            if index - 1 in self.taps:
                outputs.append(tokens)
            tokens = self.blocks[index](tokens)
        if self.pooled:
            return self._pool(tokens)
        patches = (self.norm(output[:, 1:]) for output in (*outputs, tokens))
        shape = (tokens.shape[0], *grid, self.out_channels)
        return images, *(patch.view(shape).permute(0, 3, 1, 2) for patch in patches)

    @property
    def caches(self) -> bool:
        """Whether training is far quicker on an image that it has seen before."""
        return self._cache is not None and self.cls_token.is_cpu and self.caches_training

    def select_weights(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Ours, out of those of `transformers`, of timm or of the authors' own code."""
        ours = {}
        for key, value in weights.items():
            for theirs, name in _TRANSFORMERS_NAMES.items():
                key = re.sub(theirs, name, key)
            if not key.endswith("mask_token"):
                ours[key] = value.half().to(value.dtype) if self.half_weights else value
        for key in [key for key in ours if ".attention.attention.query." in key]:
            parts = [ours.pop(key.replace("query", part)) for part in ("query", "key", "value")]
            ours[key.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
        return with_adapter_keys(self, ours)

    def _recalled(self, images: Tensor, grid: list[int]) -> Tensor:
        compute = partial(self._frozen_pass, grid=grid)
        is_new = self.training and not self.caches_training
        if self._cache is None or not images.is_cpu or images.requires_grad or is_new:
            return compute(images)
        return self._through_cache(self._cache, images, compute, grid[0] * grid[1])

    @torch.compiler.disable
    def _through_cache(
        self, cache: FeatureCache, images: Tensor, compute: Any, patches: int
    ) -> Tensor:
        if self._identity is None:
            frozen = (weight for weight in self.parameters() if not weight.requires_grad)
            self._identity = digest(frozen, repr((self.taps, self.pooled, self.frozen_blocks)))
            self._identity += f" {self.stride}" * (self.stride != PATCH)
        precision = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
        chunk = min(max(_TOKENS_PER_PASS // patches, 1), 16)
        return cache.features(images, compute, f"{self._identity} {precision}", chunk)

    def _frozen_pass(self, images: Tensor, grid: list[int]) -> Tensor:
        """The tokens after each earlier tapped block and the last frozen one, on axis 1."""
        tokens, outputs = self._embed(images, grid), []
        for index in range(self.frozen_blocks):
            if index - 1 in self.taps:
                outputs.append(tokens)
            tokens = self.blocks[index](tokens)
        if self.pooled and self.frozen_blocks == len(self.blocks):
            return self._pool(tokens)
        return torch.stack([*outputs, tokens], 1)

    def _embed(self, images: Tensor, grid: list[int]) -> Tensor:
        """Images are resized to whole patches: padding would shift the maps against the labels."""
        size = tuple(PATCH * side for side in grid)
        # An exporter's sizes are not numbers yet, and it would fix the outcome of the comparison.
        if not all(isinstance(side, int) for side in size) or images.shape[2:] != size:
            images = F.interpolate(images, size, mode="bilinear")
        places = self.pos_embed[:, 1:].unflatten(1, (_TRAINED_GRID, _TRAINED_GRID))
        places = F.interpolate(places.permute(0, 3, 1, 2), grid, mode="bicubic")
        patches = (self.patch_embed(images) + places).flatten(2).transpose(1, 2)
        first = (self.cls_token + self.pos_embed[:, :1]).expand(images.shape[0], -1, -1)
        return torch.cat([first, patches], 1)

    def _pool(self, tokens: Tensor) -> Tensor:
        tokens = self.norm(tokens)
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)


def _patches_along(side: Any, stride: int) -> Any:
    """`round(side / stride)` in whole numbers, which every exporter can follow. Ties go to even."""
    return torch.sym_max((side + stride // 2 - 1 + side // stride % 2) // stride, 1)


def _forget_identity(module: Any, _: Any) -> None:
    module._identity = None
