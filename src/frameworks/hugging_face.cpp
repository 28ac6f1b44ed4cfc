// Transformers and Datasets.
#include "frameworks/framework.hpp"

namespace gpuwhy {

Framework hugging_face() {
  static constexpr FrameRule kFrames[] = {
      {Role::loading_data, "-packages/datasets/"},         {Role::dispatching, "/transformers/modeling_"},
      {Role::dispatching, "/transformers/*/modeling_"},    {Role::dispatching, "/transformers/generation/"},
      {Role::dispatching, "/transformers/cache_utils.py"}, {Role::dispatching, "/transformers/masking_utils.py"},
      {Role::dispatching, "/transformers/activations.py"}, {Role::dispatching, "/transformers/pytorch_utils.py"},
      {Role::dispatching, "/transformers/integrations/"},
  };
  return {.frames = kFrames};
}

}  // namespace gpuwhy
