// Transformers, Datasets and their companions.
#include "frameworks/framework.hpp"

namespace gpuwhy {

Framework hugging_face() {
  static constexpr FrameRule kFrames[] = {
      {Role::loading_data, "-packages/datasets/"},
      {Role::dispatching, "/transformers/modeling_"},
      {Role::dispatching, "/transformers/*/modeling_"},
      {Role::dispatching, "/transformers/generation/"},
      {Role::dispatching, "/transformers/cache_utils.py"},
      {Role::dispatching, "/transformers/masking_utils.py"},
      {Role::dispatching, "/transformers/activations.py"},
      {Role::dispatching, "/transformers/pytorch_utils.py"},
      {Role::dispatching, "/transformers/integrations/"},
      {Role::evaluating, "/transformers/trainer", "@(evaluate|_evaluate|evaluation_loop|predict)"},
      {Role::saving, "/transformers/trainer", "@(_save_checkpoint|save_model)"},
      {Role::saving, "-packages/", "save_pretrained"},
      {Role::saving, "/accelerate/accelerator.py", "@(save_state|save_model)"},
      {Role::saving, "/safetensors/", "@(save_file|save_model)"},
      {Role::loading_weights, "/transformers/modeling_utils.py", "from_pretrained"},
      {Role::loading_weights, "/transformers/core_model_loading.py"},
      {Role::loading_weights, "/diffusers/", "from_pretrained"},
      {Role::loading_weights, "/safetensors/", "@(load_file|load_model)"},
      {Role::setting_up, "/transformers/*/modeling_", "__init__"},
      {Role::setting_up, "/peft/", "@(get_peft_model|inject_adapter)"},
      {Role::decoding, "/transformers/generation/utils.py", "@(_sample|_beam_search|_assisted_decoding)"},
  };
  return {.frames = kFrames};
}

}  // namespace gpuwhy
