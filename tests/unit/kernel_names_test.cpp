#include "frameworks/kernel_names.hpp"

#include <gmock/gmock.h>

namespace gpuwhy {
namespace {

void expect_use(MatrixUse use, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) EXPECT_EQ(matrix_use(name), use) << name;
}

TEST(KernelNames, PlainFp32) {
  expect_use(
      MatrixUse::plain_fp32,
      {"ampere_sgemm_128x64_nn", "volta_scudnn_128x64_relu_small_nn_v1",
       "sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_tilesize256x128x8_stage3_warpsize4x2x1_ffma_aligna4_execute_kernel",
       "void cutlass::Kernel2<cutlass_80_simt_sgemm_128x32_8x5_nn_align1>(Params)",
       "void implicit_convolve_sgemm<float, float, 128, 5>(int, float const*)",
       "_Z23implicit_convolve_sgemmIffLi128EEviPKT_"});
}

TEST(KernelNames, OtherTypesAreNotFp32) {
  expect_use(MatrixUse::none,
             {"ampere_fp16_sgemm_fp16_128x128_nn", "volta_fp16_scudnn_fp16_128x64_relu_small_nn_v1",
              "ampere_sgemm_int8_128x128_nt", "ampere_dgemm_128x64_nt",
              "void implicit_convolve_sgemm<__nv_bfloat16, __nv_bfloat16, 1024>(int, __nv_bfloat16 const*)",
              "_Z23implicit_convolve_sgemmI6__halfS0_Li128EEviPKT_",
              "_ZN5cudnn6detail12dgrad_engineIdLi128EEEviPKT_",  // Only its mangled "d" says double.
              "sm80_xmma_fprop_implicit_gemm_f16f16_f32f32_f32_nchwkcrs_nchw_tilesize32x32x8_ffma_execute_kernel"});
}

TEST(KernelNames, TensorCores) {
  expect_use(MatrixUse::tensor_cores,
             {"ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_stages_32x5_nn", "nvjet_tst_128x256_64x4_2x1_v_bz_TNT",
              "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_warpgroupsize1x1x1_execute_kernel",
              "sm80_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x128x16_tensor16x8x8_execute_kernel",
              "void cutlass::Kernel<cutlass_80_tensorop_s1688gemm_128x128_16x4_nn_align4>(Params)",
              "void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64>>(Flash_fwd_params)",
              "void marlin::Marlin<__half, 256, 1, 8>(int4 const*, int4 const*, int4*)"});
  expect_use(MatrixUse::triton, {"triton_tem_fused_addmm_3", "gemm_fusion_dot_12", "fused_moe_kernel"});
}

TEST(KernelNames, WhatOnlySoundsLikeAProduct) {
  expect_use(MatrixUse::none,
             {"void flashinfer::norm::RMSNormKernel<8u, __half>(__half*)", "triton_poi_fused_conv2d_relu_0",
              "void xmma::ext::batchnorm::bn_stats::dbn_stats_kernel<32, xmma::Ampere_hmma_fp32_traits>(Params)",
              "void fbgemm_gpu::permute_2D_lengths_kernel<int>(int, int const*)",
              "void flash::flash_fwd_splitkv_combine_kernel<Traits>(Flash_fwd_params)"});
}

TEST(KernelNames, Collectives) {
  for (const std::string_view name :
       {"ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)",
        "_Z38ncclKernel_AllReduce_RING_LL_Sum_floatP11ncclDevComm",
        "void vllm::cross_device_reduce_2stage<__half, 8>(vllm::RankData*)",
        "_ZN6sglang26cross_device_reduce_1stageIfLi2EEEvPT_", "void deep_ep::intranode::notify_dispatch<8>(int const*)",
        "void deep_ep::internode_ll::combine<7168>(void*)", "mscclKernel_Sum_float_Simple(ncclDevComm*)",
        "kernel(mscclpp::MemoryChannelDeviceHandle*, int)",
        "void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int, int)",
        "nvshmemi_proxy_rma_entrypoint_blocking(void*, void*)",
        "void tensorrt_llm::kernels::oneShotAllReduceKernel<__half, 4>(AllReduceParams)",
        "void (anonymous namespace)::multimem_all_reduce_kernel<float, 16>(float*)"}) {
    EXPECT_TRUE(is_collective(name)) << name;
  }
}

TEST(KernelNames, WhatOnlySoundsLikeACollective) {
  for (const std::string_view name :
       {"small_reduce(float*)", "void ColumnSmallReduceKernel<float>(float*)", "triton_poi_fused_all_reduce_mul_0",
        "triton_tem_fused_all_gather_into_tensor_mm_1", "void at::native::reduce_kernel<512, AllReduceOp>(AllReduceOp)",
        "void deep_ep::layout::get_dispatch_layout<256>(long const*)", "gemm_allreduce_kernel(float*)", ""}) {
    EXPECT_FALSE(is_collective(name)) << name;
  }
}

}  // namespace
}  // namespace gpuwhy
