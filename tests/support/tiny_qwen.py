"""Tiny random-weight Qwen checkpoints, which run the real transformers and diffusers code."""

import torch
import transformers as tf
from tokenizers.pre_tokenizers import ByteLevel

VISION = {
    "image_token_id": "<|image_pad|>",
    "video_token_id": "<|video_pad|>",
    "vision_start_token_id": "<|vision_start|>",
    "vision_end_token_id": "<|vision_end|>",
}
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", *VISION.values()]
CHAT = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.content is string %}{{ m.content }}"
    "{% else %}{% for c in m.content %}{% if c.type == 'text' %}{{ c.text }}{% else %}"
    "<|vision_start|><|image_pad|><|vision_end|>{% endif %}{% endfor %}{% endif %}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TOWER = {
    "depth": 2,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_heads": 2,
    "out_hidden_size": 32,
}


def _tokenizer():
    vocabulary = {token: n for n, token in enumerate(sorted(ByteLevel.alphabet()) + SPECIAL)}
    tokenizer = tf.Qwen2Tokenizer(
        vocab=vocabulary, merges=[], eos_token="<|im_end|>", pad_token="<|endoftext|>"
    )
    tokenizer.add_special_tokens({"additional_special_tokens": SPECIAL})
    tokenizer.add_tokens(["<think>", "</think>"])
    return tokenizer


def _config(tokenizer, vision, text=None, **rope):
    language = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "max_position_embeddings": 32768,
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": 1e4,
            "mrope_section": [4, 2, 2],
            **rope,
        },
    }
    ids = {name: tokenizer.convert_tokens_to_ids(token) for name, token in VISION.items()}
    return {"text_config": language | (text or {}), "vision_config": TOWER | vision, **ids}


def save_qwen3_vl(path):
    torch.manual_seed(0)
    tokenizer = _tokenizer()
    vision = {"num_position_embeddings": 16, "deepstack_visual_indexes": [0]}
    config = _config(tokenizer, vision, {"head_dim": 16}, mrope_interleaved=True)
    tf.Qwen3VLForConditionalGeneration(tf.Qwen3VLConfig(**config)).save_pretrained(path)
    images = tf.Qwen2VLImageProcessor(
        patch_size=16, size={"shortest_edge": 32**2, "longest_edge": 128**2}
    )
    tf.Qwen3VLProcessor(
        images, tokenizer, tf.Qwen3VLVideoProcessor(), chat_template=CHAT
    ).save_pretrained(path)
    return path


def save_qwen_image_edit(path, pipeline="QwenImageEditPipeline"):
    """Also writes `lightning.safetensors`, a LoRA for it, beside the folder."""
    import diffusers
    from safetensors.torch import save_file

    torch.manual_seed(0)
    tokenizer = _tokenizer()
    config = tf.Qwen2_5_VLConfig(**_config(tokenizer, {"fullatt_block_indexes": [1]}))
    images = tf.Qwen2VLImageProcessor(size={"shortest_edge": 28**2, "longest_edge": 112**2})
    getattr(diffusers, pipeline)(
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(),
        # The input is always scaled to a megapixel; five halvings keep its attention small.
        vae=diffusers.AutoencoderKLQwenImage(
            base_dim=4,
            z_dim=4,
            dim_mult=[1] * 6,
            num_res_blocks=1,
            temperal_downsample=[False] * 5,
            latents_mean=[0.0] * 4,
            latents_std=[1.0] * 4,
        ),
        text_encoder=tf.Qwen2_5_VLForConditionalGeneration(config),
        tokenizer=tokenizer,
        processor=tf.Qwen2VLProcessor(
            images, tokenizer, tf.Qwen2VLVideoProcessor(), chat_template=CHAT
        ),
        transformer=diffusers.QwenImageTransformer2DModel(
            in_channels=16,
            out_channels=4,
            num_layers=1,
            attention_head_dim=16,
            num_attention_heads=2,
            joint_attention_dim=32,
            axes_dims_rope=(8, 4, 4),
        ),
    ).save_pretrained(path)
    layer = "transformer_blocks.0.attn.to_v"
    weights = {
        f"{layer}.lora_down.weight": torch.randn(2, 32),
        f"{layer}.lora_up.weight": torch.randn(32, 2),
        f"{layer}.alpha": torch.tensor(2.0),
    }
    save_file(weights, path.parent / "lightning.safetensors")
    return path


def save_flux_klein(path):
    import diffusers

    torch.manual_seed(0)
    tokenizer = _tokenizer()
    tokenizer.chat_template = "{{ messages[0].content }}"
    # It reads the text encoder's layers 9, 18 and 27.
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 28, "head_dim": 8}
    text = tf.Qwen3Config(
        vocab_size=len(tokenizer), num_attention_heads=1, num_key_value_heads=1, **sizes
    )
    diffusers.Flux2KleinPipeline(
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(),
        vae=diffusers.AutoencoderKLFlux2(
            block_out_channels=(4,) * 4, layers_per_block=1, latent_channels=1, norm_num_groups=1
        ),
        text_encoder=tf.Qwen3ForCausalLM(text),
        tokenizer=tokenizer,
        transformer=diffusers.Flux2Transformer2DModel(
            in_channels=4,
            num_layers=1,
            num_single_layers=1,
            attention_head_dim=16,
            num_attention_heads=2,
            joint_attention_dim=24,
            axes_dims_rope=(4, 4, 4, 4),
            guidance_embeds=False,
        ),
        is_distilled=True,
    ).save_pretrained(path)
    return path
