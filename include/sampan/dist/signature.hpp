// What the processes of a job must agree on, as lines of text that a message can quote.
#pragma once

#include <optional>
#include <sampan/data/fields.hpp>
#include <sampan/optim/engine.hpp>
#include <sampan/optim/program.hpp>
#include <sampan/tensor/state.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace sampan::detail {

template <class... Settings>
std::string settings_text(const Settings&... settings) {
  std::string list;
  const auto add = [&]<class T>([[maybe_unused]] const T& setting) {
    if constexpr (std::is_arithmetic_v<T>) {
      list += text(list.empty() ? "" : ", ", setting);
    } else if constexpr (std::is_enum_v<T>) {
      list += text(list.empty() ? "" : ", ", static_cast<std::int64_t>(setting));
    }
  };
  (add(settings), ...);
  return list;
}

/// The members of a plain struct of up to eight numbers. Of any other policy only the name is compared.
template <class P>
std::string policy_settings([[maybe_unused]] const P& policy) {
  if constexpr (FieldStruct<P>) {
    if constexpr (member_count<P>() >= 1 && member_count<P>() <= most_struct_fields) {
      return std::apply([](const auto&... settings) { return settings_text(settings...); }, members_of(policy));
    }
  }
  return {};
}

inline std::string chain_signature(const Chain<>& /*chain*/) { return {}; }
template <class First, class... Rest>
std::string chain_signature(const Chain<First, Rest...>& chain) {
  return text("the policy ", First::name, "(", policy_settings(chain.first), ")\n", chain_signature(chain.rest));
}

template <class... Policies>
std::string optimizer_signature(const Program<Policies...>& program, const OptimizerEngine& engine) {
  std::string lines = chain_signature(program.chain);
  if (const auto [max_norm, noise_multiplier] = engine.privacy; max_norm > 0) {
    lines += text("the policy dpsgd(", settings_text(max_norm, noise_multiplier), ")\n");
  }
  if (engine.group_size > 0) lines += text("the policy gradient_merge(", engine.group_size, ")\n");
  if (engine.scales) {
    const auto [growth, backoff, growth_interval, backoff_interval] = engine.scaling;
    lines += text("the policy loss_scaler(", settings_text(growth, backoff, growth_interval, backoff_interval), ")\n");
  } else if (engine.layout.passes > Program<Policies...>::All::passes) {
    lines += "the policy skip_non_finite()\n";
  }
  return lines;
}

std::string model_signature(const std::vector<StateEntry>& entries);

/// As in "trainer 2 has ..., where trainer 0 has ...". Empty if the signatures are the same.
std::optional<std::string> first_difference(std::string_view name, std::string_view signature,
                                            std::string_view other_name, std::string_view other);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/impl/signature.ipp>
#endif
