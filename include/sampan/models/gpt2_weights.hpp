// GPT-2's published weights, for a models::Gpt. Link sampan::io.
#pragma once
#include <sampan/core/begin_header.inc>

#include <sampan/io/weights/weights.hpp>
#include <sampan/models/gpt.hpp>

namespace sampan::models {

/// The sizes of `openai-community/gpt2`; `distilbert/distilgpt2` has 6 layers.
GptOptions gpt2_options(Index layers = 12);

/// For the files of Hugging Face's GPT2Model and GPT2LMHeadModel, whose matrices are [in, out]. A head that differs
/// from the table of tokens is refused, since a Gpt ties the two. The file needs `wte.weight` or `lm_head.weight`.
io::WeightMap gpt2_weight_map();

}  // namespace sampan::models

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/models/impl/gpt2_weights.ipp>
#endif

#include <sampan/core/end_header.inc>
