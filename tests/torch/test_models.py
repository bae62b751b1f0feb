"""Training steps of unchanged Transformers models, small and with random weights."""

import pytest
import torch

SMALL = dict(hidden_size=32, intermediate_size=48, num_hidden_layers=1, num_attention_heads=4)
TEXT = dict(SMALL, vocab_size=99, pad_token_id=0, use_cache=False)
DECODER = dict(TEXT, num_key_value_heads=2, head_dim=8)
PAIRED = dict(vocab_size=99, d_model=32, pad_token_id=0, decoder_start_token_id=1, use_cache=False)
BART = dict(PAIRED, encoder_layers=1, decoder_layers=1, encoder_attention_heads=4, decoder_attention_heads=4)
BART |= dict(encoder_ffn_dim=48, decoder_ffn_dim=48)


def tokens(batch, length):
    ids, mask = torch.randint(3, 99, (batch, length)), torch.ones(batch, length, dtype=torch.int64)
    mask[0, -2:] = 0
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}


def images(batch, side):
    return {"pixel_values": torch.randn(batch, 3, 4 * side, 4 * side), "labels": torch.randint(2, (batch,))}


def patches(batch, _):
    return images(batch, 8)


def speech(batch, length):
    return {"input_features": torch.randn(batch, 8, 20), "labels": torch.randint(3, 99, (batch, length))}


def sound(batch, length):
    return {"input_values": torch.randn(batch, 50 * length), "labels": torch.randint(2, (batch,))}


MODELS = {
    "GPT2LMHeadModel": (dict(vocab_size=99, n_embd=32, n_layer=1, n_head=4, use_cache=False), tokens),
    "LlamaForCausalLM": (DECODER, tokens),
    "Qwen3ForCausalLM": (DECODER, tokens),
    "MistralForCausalLM": (dict(DECODER, sliding_window=4), tokens),
    "Gemma2ForCausalLM": (dict(DECODER, attn_implementation="eager"), tokens),
    "GPTNeoXForCausalLM": (TEXT, tokens),
    "BloomForCausalLM": (dict(vocab_size=99, hidden_size=32, n_layer=1, n_head=4, use_cache=False), tokens),
    "BertForMaskedLM": (TEXT, tokens),
    "DebertaV2ForMaskedLM": (dict(TEXT, relative_attention=True, pos_att_type=["p2c", "c2p"]), tokens),
    "T5ForConditionalGeneration": (dict(PAIRED, d_kv=8, d_ff=48, num_layers=1, num_heads=4), tokens),
    "BartForConditionalGeneration": (BART, tokens),
    "WhisperForConditionalGeneration": (dict(BART, num_mel_bins=8, max_source_positions=10), speech),
    "Wav2Vec2ForSequenceClassification": (
        dict(SMALL, conv_dim=[16, 16], conv_stride=[3, 2], conv_kernel=[5, 3], num_conv_pos_embeddings=4)
        | dict(num_conv_pos_embedding_groups=2, apply_spec_augment=False),
        sound,
    ),
    "ResNetForImageClassification": (dict(embedding_size=16, hidden_sizes=[16, 32], depths=[1, 1]), images),
    "ConvNextForImageClassification": (dict(num_stages=2, hidden_sizes=[16, 32], depths=[1, 1]), images),
    "SegformerForImageClassification": (
        dict(num_encoder_blocks=1, depths=[1], sr_ratios=[2], hidden_sizes=[16], patch_sizes=[7], strides=[4])
        | dict(num_attention_heads=[2], mlp_ratios=[2]),
        images,
    ),
    "ViTForImageClassification": (dict(SMALL, image_size=32, patch_size=8), patches),
    "SwinForImageClassification": (
        dict(image_size=32, embed_dim=16, depths=[2], num_heads=[2], window_size=4),
        patches,
    ),
}


def without_randomness(config):
    for name, value in config.to_dict().items():
        if ("drop" in name or "pdrop" in name) and isinstance(value, float):
            setattr(config, name, 0.0)
    return config


def step(model, forward, inputs):
    model.zero_grad()
    loss = forward(**inputs).loss
    loss.backward()
    return {"loss": loss.detach()} | {name: p.grad for name, p in model.named_parameters() if p.grad is not None}


@pytest.mark.parametrize("name", MODELS)
def test_a_training_step_agrees_with_eager(name):
    import transformers

    (settings, make_inputs), kind = MODELS[name], getattr(transformers, name)
    model = kind(without_randomness(kind.config_class(**settings))).train()
    compiled = torch.compile(model, backend="symprim", dynamic=True, options={"fallback": False})
    for sizes in (2, 9), (5, 11):
        inputs = make_inputs(*sizes)
        found, expected = step(model, compiled, inputs), step(model, model, inputs)
        scale = max(x.abs().max().item() for x in expected.values())
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=2e-5 * scale)
