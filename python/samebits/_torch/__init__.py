"""What direct calls on tensors share with the override in `samebits.torch`."""

import torch

if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(f"samebits needs torch 2.11 or later, not {torch.__version__}")
