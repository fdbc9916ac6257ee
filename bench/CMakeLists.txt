if(SAMEBITS_CUDA)
  add_library(samebits_peers MODULE peers.cu)
  target_compile_features(samebits_peers PRIVATE cuda_std_17)
endif()
