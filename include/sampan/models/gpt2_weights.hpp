// GPT-2's published weights, for a models::Gpt. Link sampan::io.
#pragma once

#include <sampan/io/weights/weights.hpp>
#include <sampan/models/gpt.hpp>

namespace sampan::models {

/// The sizes of `openai-community/gpt2`; `distilbert/distilgpt2` has 6 layers.
inline GptOptions gpt2_options(Index layers = 12) {
  return {.vocabulary_size = 50257, .context = 1024, .width = 768, .heads = 12, .layers = layers};
}

/// For the files of Hugging Face's GPT2Model and GPT2LMHeadModel, whose matrices are [in, out].
inline io::WeightMap gpt2_weight_map() {
  return io::WeightMap{}
      .rename("transformer.*", "*")
      .ignore("*.attn.bias")  // the causal mask
      .ignore("*.attn.masked_bias")
      .ignore("lm_head.weight")  // a copy of the table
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
