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
#include <utility>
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

template <class P>
std::string policy_settings(const P& policy);

/// Initialises the first base class of a `P`, which is the only way to learn its type, and lists its settings.
template <class P>
struct BaseSettings {
  template <class Base>
    requires(std::is_base_of_v<Base, P> && !std::is_same_v<Base, P>)
  operator Base() const {
    *list = policy_settings<Base>(*policy);
    return *policy;
  }

  const P* policy;
  std::string* list;
};

/// A struct with a base class cannot be taken apart by a structured binding.
template <class P, class Places, class = void>
inline constexpr bool has_base = false;
template <class P, std::size_t... Place>
inline constexpr bool
    has_base<P, std::index_sequence<Place...>, std::void_t<decltype(P{BaseSettings<P>{}, AnyMember<Place>{}...})>> =
        true;

/// The members of a plain struct of up to eight numbers, or of the one that a policy derives from.
/// Of any other policy only the name is compared.
template <class P>
std::string policy_settings([[maybe_unused]] const P& policy) {
  std::string list;
  if constexpr (FieldStruct<P>) {
    constexpr std::size_t count = member_count<P>();
    if constexpr (has_base<P, std::make_index_sequence<(count > 0 ? count - 1 : 0)>>) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
      if constexpr (requires { P{BaseSettings<P>{}}; }) static_cast<void>(P{BaseSettings<P>{&policy, &list}});
#pragma GCC diagnostic pop
    } else if constexpr (count >= 1 && count <= most_struct_fields) {
      list = std::apply([](const auto&... settings) { return settings_text(settings...); }, members_of(policy));
    }
  }
  return list;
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
  }
  if (engine.skips()) lines += text("a limit of ", engine.max_skips, " skipped steps in a row\n");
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
