"""Options for launching Triton kernels."""

FUSED = {"enable_fp_fusion": True}
"""Options for a launch: a product and a sum may be one instruction."""
IN_ORDER = FUSED | {"num_stages": 1}
"""For kernels whose threads talk through memory: no load is moved ahead of a barrier."""
