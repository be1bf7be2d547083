"""Convolutions and pools over images, and the ops that go with them."""

from functools import partial

from paddle_one_op import dense, one, ragged, refused, stored

IMAGE, NHWC = dense(4, -1, -1), dense(5, -1, 4)

conv = partial(one, "conv2d", "Output", Input=IMAGE, Filter=stored(3, 4, 3, 2))
conv(strides=[2, 1], paddings=[1, 2])
conv(strides=[1, 3], paddings=[0, 3, 2, 1], dilations=[2, 3])
conv(strides=[2, 3], paddings=[1, 1], padding_algorithm="SAME")
conv(dilations=[2, 2], padding_algorithm="SAME")  # which drops the dilations
conv(dilations=[2, 1], paddings=[1, 1], padding_algorithm="VALID")
conv(Filter=stored(6, 2, 1, 1), groups=2, strides=[4, 4], padding_algorithm="SAME")
conv(Input=NHWC, data_format="NHWC", paddings=[1, 0, 0, 2])
conv(Bias=stored(3), use_mkldnn=True, only=1)  # Paddle 2 does not save this input
conv(Bias=stored(3), only=1, expect=refused("the input 'Bias'"))
conv(Input=ragged(4, 3, 3))
conv(Input=dense(4, 3, -1, dtype="float64"), Filter=stored(2, 4, 2, 2, dtype="float64"))
depthwise = partial(one, "depthwise_conv2d", "Output", Input=IMAGE, groups=4)
depthwise(Filter=stored(4, 1, 3, 3), strides=[2, 1], paddings=[1, 1])
depthwise(Filter=stored(8, 1, 2, 3), strides=[1, 2], dilations=[1, 2], paddings=[0, 2])

spread = partial(one, "conv2d_transpose", "Output", Input=IMAGE, Filter=stored(4, 2, 2, 3))
spread(strides=[2, 3])
spread(strides=[2, 2], expect=refused("windows that do not tile the result"))
nearest = partial(one, "nearest_interp_v2", only=2, interp_method="nearest", align_corners=False)
nearest(X=dense(1, -1, -1), scale=[2.0, 4.0])
nearest(X=dense(2, -1, 2), scale=[2.0, 1.0], data_layout="NHWC", out_h=3, out_w=3)
nearest(X=IMAGE, out_h=3, out_w=3, expect=refused("a scale that is not a power of two"))

windows = partial(one, "im2sequence", X=IMAGE)
windows(kernels=[2, 3], strides=[3, 2], paddings=[0, 1, 2, 3])
windows(X=dense(2, 3, -1), kernels=[3, 1])
windows(kernels=[1, 1], Y=dense(2), expect=refused("the input 'Y'"))

for kind in ("avg", "max"):
    pool = partial(one, "pool2d", pooling_type=kind)
    pool(X=IMAGE, ksize=[3, 2], strides=[2, 3], paddings=[1, 0], ceil_mode=True)
    pool(X=dense(-1, 4, 5), ksize=[2, 2], strides=[2, 1])
    pool(X=IMAGE, ksize=[-1, -1], global_pooling=True)
    pool(X=NHWC, ksize=[-1, -1], global_pooling=True, data_format="NHWC")
one("pool2d", X=IMAGE, pooling_type="avg", ksize=[1, 4], adaptive=True)
