// The bodies of models/gpt2_weights.hpp.
#pragma once

#include <sampan/models/gpt2_weights.hpp>

namespace sampan::models {

SAMPAN_BODY GptOptions gpt2_options(Index layers) {
  return {.vocabulary_size = 50257, .context = 1024, .width = 768, .heads = 12, .layers = layers};
}

SAMPAN_BODY io::WeightMap gpt2_weight_map() {
  return io::WeightMap{}
      .rename("transformer.*", "*")
      .ignore("*.attn.bias")  // the causal mask
      .ignore("*.attn.masked_bias")
      .rename("lm_head.weight", "wte.weight")  // the head is tied to the table
      .transpose("h.*.c_*.weight")
      .rename("wte.*", "tokens.*")
      .rename("wpe.*", "positions.*")
      .rename("ln_f.*", "norm.*")
      .rename("h.*.ln_*", "blocks.*.norm*")
      .rename("h.*.attn.c_attn.*", "blocks.*.self_attn.in_proj_*")
      .rename("h.*.attn.c_proj*", "blocks.*.self_attn.out_proj*")
      .rename("h.*.mlp.c_fc*", "blocks.*.linear1*")
      .rename("h.*.mlp.c_proj*", "blocks.*.linear2*");
}

}  // namespace sampan::models
