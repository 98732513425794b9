"""Tiny random-weight checkpoints of each family that `ccd evaluate` loads."""

import string

import torch
import transformers as tf
from tokenizers import Tokenizer, models, pre_tokenizers, processors

LIMIT = 24
_LAYERS = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
_VISION = dict(image_size=32, patch_size=16, **_LAYERS)
_SQUARE = {"size": {"height": 32, "width": 32}}
_CROPPED = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}


def _tokenizer():
    """One token for each character. It states no limit, so the model's own must be found."""
    tokens = ["<s>", "<pad>", "<unk>", "</s>", *string.ascii_letters, *string.digits, *".,"]
    core = Tokenizer(models.BPE({t: n for n, t in enumerate(tokens)}, [], unk_token="<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    core.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 3)]
    )
    special = {"bos_token": "<s>", "pad_token": "<pad>", "unk_token": "<unk>", "eos_token": "</s>"}
    return tf.PreTrainedTokenizerFast(tokenizer_object=core, **special)


def _text(positions=LIMIT):
    ids = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 3}
    return dict(vocab_size=80, max_position_embeddings=positions, **ids, **_LAYERS)


def _clip():
    config = tf.CLIPConfig(text_config=_text(), vision_config=_VISION, projection_dim=8)
    return tf.CLIPModel(config), tf.CLIPProcessor, tf.CLIPImageProcessor(**_CROPPED)


def _siglip():
    config = tf.SiglipConfig(text_config=_text(), vision_config=_VISION)
    return tf.SiglipModel(config), tf.SiglipProcessor, tf.SiglipImageProcessor(**_SQUARE)


def _blip(model_class=tf.BlipForImageTextRetrieval):
    vision = _VISION | {"initializer_range": 0.5}
    text = _text() | {"initializer_range": 0.5, "sep_token_id": 3}
    config = tf.BlipConfig(text_config=text, vision_config=vision, image_text_hidden_size=8)
    return model_class(config), tf.BlipProcessor, tf.BlipImageProcessor(**_SQUARE)


def _align():
    blocks = {"in_channels": [8], "out_channels": [16], "kernel_sizes": [3], "strides": [1]}
    repeats = {"num_block_repeats": [1], "expand_ratios": [1], "depthwise_padding": []}
    scale = {"width_coefficient": 1.0, "depth_coefficient": 1.0, "initializer_range": 0.5}
    vision = blocks | repeats | scale | {"image_size": 32, "hidden_dim": 16, "in_channels": [32]}
    config = tf.AlignConfig(text_config=_text(), vision_config=vision, projection_dim=16)
    return tf.AlignModel(config), tf.AlignProcessor, tf.EfficientNetImageProcessor(**_SQUARE)


def _altclip():
    text = _text(LIMIT + 2) | {"project_dim": 16}
    config = tf.AltCLIPConfig(text_config=text, vision_config=_VISION, projection_dim=8)
    return tf.AltCLIPModel(config), tf.AltCLIPProcessor, tf.CLIPImageProcessor(**_CROPPED)


FAMILIES = {"clip": _clip, "siglip": _siglip, "blip": _blip, "align": _align, "altclip": _altclip}


def dual_encoder(folder, family, seed=0):
    """Saves a checkpoint, and returns its model and processor."""
    torch.manual_seed(seed)
    makers = FAMILIES | {"blip-captioner": lambda: _blip(tf.BlipForConditionalGeneration)}
    model, processor_class, images = makers[family]()
    processor = processor_class(images, _tokenizer())
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.eval(), processor


def mllm_embedder(folder):
    """Qwen2-VL, the base of GME and its kin, pooled at its last token by sentence-transformers."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    marks = ("endoftext", "vision_start", "vision_end", "image_pad", "video_pad")
    special = [f"<|{mark}|>" for mark in marks]
    vocabulary = {t: n for n, t in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()) + special)}
    tokenizer = tf.Qwen2Tokenizer(vocab=vocabulary, merges=[], model_max_length=128)
    tokenizer.add_special_tokens({"additional_special_tokens": special})
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
    text = dict(vocab_size=len(tokenizer), num_key_value_heads=1, rope_parameters=rope, **_LAYERS)
    config = tf.Qwen2VLConfig(
        text_config=text | {"bos_token_id": None, "eos_token_id": None, "initializer_range": 0.5},
        vision_config={"depth": 1, "embed_dim": 16, "hidden_size": 16, "num_heads": 2},
        vision_start_token_id=vocabulary["<|vision_start|>"],
        vision_end_token_id=vocabulary["<|vision_end|>"],
        image_token_id=vocabulary["<|image_pad|>"],
        video_token_id=vocabulary["<|video_pad|>"],
    )
    template = (
        "{% for message in messages %}{{ message.role }}: {% for part in message.content %}"
        "{% if part.type == 'text' %}{{ part.text }}"
        "{% else %}<|vision_start|><|image_pad|><|vision_end|>{% endif %}"
        "{% endfor %}{% endfor %}<|endoftext|>"
    )
    base = folder.with_name(f"{folder.name}-base")
    torch.manual_seed(0)
    tf.Qwen2VLModel(config).save_pretrained(base)
    images = tf.Qwen2VLImageProcessor(size={"shortest_edge": 28 * 28, "longest_edge": 56 * 56})
    videos = tf.Qwen2VLVideoProcessor()
    tf.Qwen2VLProcessor(images, tokenizer, videos, chat_template=template).save_pretrained(base)
    model = SentenceTransformer(modules=[Transformer(str(base)), Pooling(16, "lasttoken")])
    model.save(str(folder), create_model_card=False)
    return model
