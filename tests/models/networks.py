"""The PyTorch networks that check_models.py exports."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):
    """A residual block, with the parameter names of timm's checkpoints."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1 = nn.Conv2d(before, after, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(after)
        self.conv2 = nn.Conv2d(after, after, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(after)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)])

    def forward(self, x: Tensor) -> Tensor:
        inner = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(inner)) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256), Block(256, 256))
        self.layer4 = nn.Sequential(Block(256, 512), Block(512, 512))
        self.fc = nn.Linear(512, 1000)
        self.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))

    def forward(self, image: Tensor) -> Tensor:
        x = functional.max_pool2d(self.bn1(self.conv1(image)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(functional.adaptive_avg_pool2d(x, 1).flatten(1))


class DistilGpt2(nn.Module):
    def __init__(self) -> None:
        from transformers import AutoModelForCausalLM  # It takes seconds to import.

        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask, use_cache=False).logits


class DecoderLayer(nn.Module):
    """Two heads of eight features, with rotary positions and a key-value cache."""

    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(16), nn.LayerNorm(16)
        self.qkv, self.out = nn.Linear(16, 48), nn.Linear(16, 16)
        self.mlp = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 16))
        for parameter in self.norm2.parameters():  # The exporter would merge two equal weights.
            nn.init.normal_(parameter)

    @staticmethod
    def rotate(x: Tensor, positions: Tensor) -> Tensor:
        angles = positions[:, None].float() * torch.tensor([1, 0.1, 0.01, 0.001])
        low, high = x.chunk(2, -1)
        return torch.cat([low * angles.cos() - high * angles.sin(), high * angles.cos() + low * angles.sin()], -1)

    def forward(self, x: Tensor, past_keys: Tensor, past_values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        batch, seq, past = x.shape[0], x.shape[1], past_keys.shape[2]
        q, k, v = self.qkv(self.norm1(x)).view(batch, seq, 3, 2, 8).permute(2, 0, 3, 1, 4).unbind(0)
        positions = torch.arange(past, past + seq)
        keys = torch.cat([past_keys, self.rotate(k, positions)], 2)
        values = torch.cat([past_values, v], 2)
        visible = (torch.arange(past + seq) <= positions[:, None]).expand(batch, 1, -1, -1)
        mixed = functional.scaled_dot_product_attention(self.rotate(q, positions), keys, values, visible)
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, seq, -1))
        return x + self.mlp(self.norm2(x)), keys, values


def convolution(before: int, after: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1), nn.GroupNorm(2, after), nn.SiLU())


class UNet(nn.Module):
    """Goes back up by interpolation, and by a transposed convolution that is padded to fit."""

    def __init__(self) -> None:
        super().__init__()
        self.down1, self.down2, self.bottom = (
            convolution(3, 4),
            convolution(4, 8),
            convolution(8, 8),
        )
        self.up2, self.up1 = convolution(16, 8), convolution(8, 4)
        self.widen = nn.ConvTranspose2d(8, 4, 2, 2)
        self.head = nn.Conv2d(4, 2, 1)

    def forward(self, image: Tensor) -> Tensor:
        fine = self.down1(image)
        middle = self.down2(functional.max_pool2d(fine, 2))
        x = self.bottom(functional.avg_pool2d(middle, 2))
        x = functional.interpolate(x, size=middle.shape[2:], mode="bilinear")
        x = self.widen(self.up2(torch.cat([middle, x], 1)))
        rows, columns = fine.shape[2] - x.shape[2], fine.shape[3] - x.shape[3]
        x = functional.pad(x, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])
        return self.head(self.up1(torch.cat([fine, x], 1)))


class DetectionHead(nn.Module):
    """Two levels of a feature pyramid, each decoded into boxes on its own grid."""

    def __init__(self) -> None:
        super().__init__()
        self.fine, self.coarse = convolution(3, 8, 2), convolution(8, 8, 2)
        self.predict = nn.Conv2d(8, 3 * 7, 1)
        self.register_buffer("anchors", torch.tensor([[4.0, 6], [8, 8], [12, 6]]).view(1, 3, 1, 1, 2))

    def decode(self, features: Tensor, stride: int) -> Tensor:
        batch, _, height, width = features.shape
        raw = self.predict(features).view(batch, 3, 7, height, width).permute(0, 1, 3, 4, 2).sigmoid()
        rows, columns = torch.meshgrid(
            torch.arange(height, dtype=torch.float32),
            torch.arange(width, dtype=torch.float32),
            indexing="ij",
        )
        centres, sizes, scores = raw.split([2, 2, 3], -1)
        centres = (centres * 2 - 0.5 + torch.stack([columns, rows], -1)) * stride
        return torch.cat([centres, (sizes * 2) ** 2 * self.anchors, scores], -1).reshape(batch, -1, 7)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(image)
        coarse = self.coarse(fine)
        doubled = functional.interpolate(coarse, scale_factor=2.0, recompute_scale_factor=True)
        fine = fine + doubled[:, :, : fine.shape[2], : fine.shape[3]]
        found = torch.cat([self.decode(fine, 2), self.decode(coarse, 4)], 1)
        return found[..., :4], found[..., 4:]
