"""Decoding, resizing, cropping and flipping images."""

from tfmini._graph.extras import non_max_suppression_padded
from tfmini._io.image_files import (
    decode_bmp,
    decode_gif,
    decode_image,
    decode_jpeg,
    decode_png,
    decode_webp,
    encode_png,
)
from tfmini._io.jpeg import (
    adjust_jpeg_quality,
    decode_and_crop_jpeg,
    encode_jpeg,
    extract_jpeg_shape,
    is_jpeg,
    random_jpeg_quality,
    stateless_random_jpeg_quality,
)
from tfmini._ops.image.boxes import (
    draw_bounding_boxes,
    sample_distorted_bounding_box,
    stateless_sample_distorted_bounding_box,
)
from tfmini._ops.image.colours import (
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_saturation,
    grayscale_to_rgb,
    hsv_to_rgb,
    random_brightness,
    random_contrast,
    random_hue,
    random_saturation,
    rgb_to_grayscale,
    rgb_to_hsv,
    rgb_to_yiq,
    rgb_to_yuv,
    stateless_random_brightness,
    stateless_random_contrast,
    stateless_random_hue,
    stateless_random_saturation,
    yiq_to_rgb,
    yuv_to_rgb,
)
from tfmini._ops.image.geometry import (
    central_crop,
    crop_and_resize,
    extract_glimpse,
    extract_patches,
    pad_to_bounding_box,
    resize_with_crop_or_pad,
    resize_with_pad,
    transpose,
)
from tfmini._ops.image.images import (
    convert_image_dtype,
    crop_to_bounding_box,
    flip_left_right,
    flip_up_down,
    random_crop,
    random_flip_left_right,
    random_flip_up_down,
    rot90,
    stateless_random_crop,
    stateless_random_flip_left_right,
    stateless_random_flip_up_down,
)
from tfmini._ops.image.measures import (
    image_gradients,
    per_image_standardization,
    psnr,
    sobel_edges,
    ssim,
    ssim_multiscale,
    total_variation,
)
from tfmini._ops.image.resize import ResizeMethod, resize
from tfmini._ops.image.suppression import (
    combined_non_max_suppression,
    non_max_suppression,
    non_max_suppression_with_scores,
)
