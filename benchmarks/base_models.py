"""The base models' configurations at full size, for building them with random weights.

They are arguments of `AutoencoderKL`, `CLIPTextConfig` and `CLIPVisionConfig`; the rest keep their defaults.
"""

VAE = {  # the same in both repositories
    "block_out_channels": (128, 256, 512, 512),
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "up_block_types": ("UpDecoderBlock2D",) * 4,
    "layers_per_block": 2,
    "latent_channels": 4,
}

ZERO123PLUS_TEXT_ENCODER = {  # OpenCLIP ViT-H/14 without its last layer, as in Stable Diffusion 2
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_hidden_layers": 23,
    "num_attention_heads": 16,
    "hidden_act": "gelu",
}

ZERO123PLUS_VISION_ENCODER = {  # OpenCLIP ViT-H/14
    "hidden_size": 1280,
    "intermediate_size": 5120,
    "num_hidden_layers": 32,
    "num_attention_heads": 16,
    "image_size": 224,
    "patch_size": 14,
    "projection_dim": 1024,
    "hidden_act": "gelu",
}

STABLE_DIFFUSION_TEXT_ENCODER = {  # CLIP ViT-L/14
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_act": "quick_gelu",
}

CONFIGURATIONS = {  # by repository name and subfolder
    ("sudo-ai/zero123plus-v1.2", "vae"): VAE,
    ("sudo-ai/zero123plus-v1.2", "text_encoder"): ZERO123PLUS_TEXT_ENCODER,
    ("sudo-ai/zero123plus-v1.2", "vision_encoder"): ZERO123PLUS_VISION_ENCODER,
    ("benjamin-paine/stable-diffusion-v1-5", "vae"): VAE,
    ("benjamin-paine/stable-diffusion-v1-5", "text_encoder"): STABLE_DIFFUSION_TEXT_ENCODER,
}
