"""Tiny random-weight checkpoints of the models that multimodal LLM embedders are built on."""

import torch
import transformers as tf
from tokenizers.pre_tokenizers import ByteLevel

_MARKS = ("endoftext", "im_start", "im_end", "vision_start", "vision_end", "image_pad", "video_pad")
_SPECIAL = [*(f"<|{mark}|>" for mark in _MARKS), "<image>", "<video>"]
_SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
_CHAT = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }} {% for part in turn.content %}"
    "{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}<|im_end|>{% endfor %}"
    "{{ '<|im_start|>assistant\\n' if add_generation_prompt }}"
)


def _start():
    torch.manual_seed(0)
    vocabulary = {token: n for n, token in enumerate(sorted(ByteLevel.alphabet()) + _SPECIAL)}
    tokenizer = tf.Qwen2Tokenizer(vocab=vocabulary, merges=[])
    tokenizer.add_special_tokens({"additional_special_tokens": _SPECIAL})
    text = {"vocab_size": len(tokenizer), "num_hidden_layers": 1, "num_key_value_heads": 1}
    text |= {"initializer_range": 0.5, "bos_token_id": None, "eos_token_id": None}
    return tokenizer, vocabulary, text | _SIZES


def _saved(folder, model, processor):
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.eval().requires_grad_(False), processor


def qwen_vl(folder, generation=2):
    tokenizer, ids, text = _start()
    text["rope_parameters"] = {
        "rope_type": "default",
        "rope_theta": 1e4,
        "mrope_section": [2, 1, 1],
    }
    tokens = {f"{n}_token_id": ids[f"<|{n}|>"] for n in ("vision_start", "vision_end")}
    tokens |= {f"{n}_token_id": ids[f"<|{n}_pad|>"] for n in ("image", "video")}
    vision = {"depth": 1, "hidden_size": 16, "num_heads": 2}
    if generation == 2:
        vision["embed_dim"] = 16
    else:
        text["head_dim"] = 8
        vision |= {"intermediate_size": 32, "out_hidden_size": 16, "num_position_embeddings": 16}
        vision["deepstack_visual_indexes"] = [0]
    config, model, processor, videos = (
        getattr(tf, f"Qwen{generation}VL{part}")
        for part in ("Config", "ForConditionalGeneration", "Processor", "VideoProcessor")
    )
    images = tf.Qwen2VLImageProcessor(patch_size=14 if generation == 2 else 16)
    made = model(config(text_config=text, vision_config=vision, **tokens))
    return _saved(folder, made, processor(images, tokenizer, videos()))


def lora(folder, base):
    from peft import LoraConfig, get_peft_model

    model = tf.Qwen2VLForConditionalGeneration.from_pretrained(base)
    config = LoraConfig(target_modules=["v_proj", "qkv"], init_lora_weights=False, use_dora=True)
    adapted = get_peft_model(model, config)
    return _saved(folder, adapted, tf.AutoProcessor.from_pretrained(base))


def llava(folder, kind="Onevision"):
    tokenizer, ids, text = _start()
    vision = {"image_size": 32, "patch_size": 16, "num_hidden_layers": 2, **_SIZES}
    shared = {"image_grid_pinpoints": [[32, 32]]}
    config = getattr(tf, f"Llava{kind}Config")(
        text_config=tf.Qwen2Config(**text),
        vision_config=(tf.CLIPVisionConfig if kind == "Next" else tf.SiglipVisionConfig)(**vision),
        image_token_index=ids["<image>"],
        **shared,
    )
    square = {"height": 32, "width": 32}
    if kind == "Next":
        images = tf.LlavaNextImageProcessor(size={"shortest_edge": 32}, crop_size=square, **shared)
        options = {"vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
        processor = tf.LlavaNextProcessor(images, tokenizer, patch_size=16, **options)
    else:
        images = tf.LlavaOnevisionImageProcessor(size=square, **shared)
        options = {"num_image_tokens": 4, "vision_feature_select_strategy": "full"}
        videos = tf.LlavaOnevisionVideoProcessor()
        processor = tf.LlavaOnevisionProcessor(
            images, tokenizer, videos, chat_template=_CHAT, **options
        )
    return _saved(folder, getattr(tf, f"Llava{kind}ForConditionalGeneration")(config), processor)
