"""The aten operators whose own kernels give the same bits in any batch and on any device.

Under `cover="all"`, every operator that is neither served nor listed here is reported, so a new one
in torch cannot slip by. A name stands for all its overloads, its in-place form and its `_foreach_`.
"""

_MOVES = """
    _chunk_cat _efficientzerotensor _reshape_alias _stack as_strided cat channel_shuffle complex
    conj_physical copy empty empty_strided eye fill flip from_file gather im2col index index_copy
    index_fill index_select masked_fill masked_scatter masked_select narrow_copy
    native_channel_shuffle pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d
    reflection_pad3d repeat_interleave replication_pad1d replication_pad2d replication_pad3d resize
    roll scatter set split_with_sizes_copy take tril tril_indices triu triu_indices unfold view
    view_as_complex view_as_real where zero
"""
_CONVERSIONS = """
    _convert_indices_from_coo_to_csr _convert_indices_from_csr_to_coo
    _jagged_to_padded_dense_forward _nested_compute_contiguous_strides_offsets _nested_from_padded
    _nested_tensor_from_mask _nested_tensor_from_mask_left_aligned _nested_view_from_buffer
    _padded_dense_to_jagged_forward _to_sparse _to_sparse_bsc _to_sparse_bsr _to_sparse_csc
    _to_sparse_csr to_mkldnn
"""
_CHOICES = """
    _aminmax _cummax_helper _cummin_helper _unique _unique2 bucketize clamp clamp_max clamp_min eq
    equal fmax fmin ge gt hardshrink hardshrink_backward hardtanh hardtanh_backward heaviside isin
    isnan isneginf isposinf le lt max maximum min minimum nan_to_num ne nonzero nonzero_static relu
    searchsorted sign signbit threshold threshold_backward unique_consecutive unique_dim
    unique_dim_consecutive
"""
_INTEGERS = """
    __ilshift__ __irshift__ __lshift__ __rshift__ bitwise_and bitwise_left_shift bitwise_not
    bitwise_or bitwise_right_shift bitwise_xor gcd lcm logical_and logical_not logical_or
    logical_xor
"""
# These round at most once. Where a CPU's add, sub and mul round otherwise, they are served.
_ARITHMETIC = """
    abs add ceil copysign floor fmod frac frexp mul neg nextafter reciprocal rsub sgn sub trunc
"""
_CHECKS = """
    _amp_foreach_non_finite_check_and_unscale _amp_update_scale _assert_async
    _functional_assert_async _fused_sdp_choice _local_scalar_dense _make_dep_token
    _use_cudnn_ctc_loss _use_miopen_ctc_loss _validate_compressed_sparse_indices is_set_to
    record_stream
"""
# Random numbers count as inputs. A seed gives other ones on another device.
_RANDOM = """
    _fused_dropout _masked_scale _sample_dirichlet _standard_gamma bernoulli binomial cauchy
    exponential geometric log_normal multinomial native_dropout native_dropout_backward normal
    poisson random randperm uniform
"""
# A gradient that is one product, or that only moves values.
_GRADIENTS = "nll_loss_backward nll_loss2d_backward"

EXACT = frozenset(
    (
        _MOVES + _CONVERSIONS + _CHOICES + _INTEGERS + _ARITHMETIC + _CHECKS + _RANDOM + _GRADIENTS
    ).split()
)

# These have no kernel for a device, so they seem only to call other operators. But they compute.
DISGUISED = frozenset(
    """
    _grid_sampler_2d_cpu_fallback _nnpack_spatial_convolution convolution convolution_backward
    mkldnn_convolution
    """.split()  # noqa: SIM905 (like the lists above)
)
