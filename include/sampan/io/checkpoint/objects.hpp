// The arguments of save_checkpoint and load_checkpoint, and how each kind becomes a named, untyped object.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <sampan/core/random.hpp>
#include <sampan/io/checkpoint/format.hpp>
#include <sampan/io/files/printable.hpp>
#include <sampan/io/weights/hidden_settings.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <sampan/tensor/state.hpp>
#include <sampan/tensor/state_origin.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan {
namespace detail::checkpoint {

/// `T` is a reference if the object was an lvalue.
template <class T>
struct Named {
  std::string name;
  T object;
};

struct Skipped {
  std::string name;
};

template <class>
inline constexpr bool is_named = false;
template <class T>
inline constexpr bool is_named<Named<T>> = true;

template <class T, class Plain = std::remove_cvref_t<T>>
concept PlainValue = std::integral<Plain> || std::same_as<Plain, float> || std::same_as<Plain, double> ||
                     std::same_as<Plain, std::string>;

/// A loader can be iterated over, which is enough to pass for a Module.
template <class T>
concept Model = Module<T> && !PlainValue<T> && (HasMembers<std::remove_cvref_t<T>> || !Stateful<T>);

}  // namespace detail::checkpoint

namespace io {

/// What a checkpoint takes: a module, a Stateful object, or the result of `named`.
template <class T>
concept Checkpointable =
    detail::checkpoint::Model<T> || Stateful<T> || detail::checkpoint::is_named<std::remove_cvref_t<T>> ||
    std::same_as<std::remove_cvref_t<T>, detail::checkpoint::Skipped>;

/// Gives an object its name in a checkpoint: letters, digits, `_` and `-`. A number or a std::string can be saved
/// this way too, as in `io::named("step", step)`.
template <class T>
  requires detail::checkpoint::Model<T> || Stateful<T> || detail::checkpoint::PlainValue<T>
detail::checkpoint::Named<T> named(std::string name, T&& object) {
  return {std::move(name), std::forward<T>(object)};
}

/// Among the arguments of a load, leaves one of the file's objects unread, if it is there.
inline detail::checkpoint::Skipped skip(std::string name) { return {std::move(name)}; }

}  // namespace io

namespace detail::checkpoint {

inline constexpr const char* random_name = "random";

/// `Access` is StateWriter or StateReader.
template <class Access>
struct Object {
  std::string name;
  /// Empty for one that is skipped.
  std::function<void(Access&)> transfer;
  bool is_model = false;
  bool has_default_name = false;
  /// A file without it loads too, and leaves it as it is.
  bool may_lack = false;
};

template <PlainValue T>
void transfer_value(StateWriter& writer, const T& value) {
  if constexpr (std::integral<T>) {
    writer.integer("value", static_cast<std::int64_t>(value));  // NOLINT(bugprone-signed-char-misuse)
  } else if constexpr (std::floating_point<T>) {
    writer.real("value", value);
  } else {
    writer.text("value", value);
  }
}

template <PlainValue T>
void transfer_value(StateReader& reader, T& value) {
  T loaded{};
  if constexpr (std::integral<T>) {
    const std::int64_t stored = reader.integer("value");
    loaded = static_cast<T>(stored);
    if (static_cast<std::int64_t>(loaded) != stored) fail<IoError>(stored, " does not fit the variable's type");
  } else if constexpr (std::floating_point<T>) {
    loaded = static_cast<T>(reader.real("value"));
  } else {
    loaded = reader.text("value");
  }
  reader.on_commit([&value, loaded] { value = loaded; });
}

std::string frozen_name(const std::string& parameter);

void transfer_freezing(StateWriter& writer, const std::string& name, const auto& parameter) {
  if (!parameter.requires_grad()) writer.integer(frozen_name(name), 1);
}

void transfer_freezing(StateReader& reader, const std::string& name, auto& parameter) {
  const bool frozen = reader.has(frozen_name(name)) && reader.integer(frozen_name(name)) != 0;
  reader.on_commit([&parameter, frozen] {
    parameter.set_frozen(frozen);
    // It was computed from other weights.
    parameter.clear_grad();
  });
}

/// No member's name has a slash, so those with one cannot clash with the weights.
template <class Access, Model M>
void transfer_model(Access& access, M& model) {
  for (const StateEntry& entry : collect_state(model)) access.array(entry.name, entry.array, entry.file_axes);
  transfer_hidden_settings(access, collect_hidden_settings(model));
  detail::visit(model, [&]<class Part>([[maybe_unused]] const std::string& name, [[maybe_unused]] Part& part) {
    if constexpr (Stateful<Part>) {
      access.part("state/" + (name.empty() ? "this" : name), part);
    } else if constexpr (is_parameter<std::remove_const_t<Part>>) {
      transfer_freezing(access, name, part);
    }
  });
}

template <class T>
std::string default_name() {
  if constexpr (requires { std::string(T::checkpoint_name); }) {
    return std::string(T::checkpoint_name);
  } else {
    return Model<T> ? "model" : "state";
  }
}

template <class T>
concept MayBeAbsent = T::checkpoint_may_lack;

/// `Given` is the argument's type, a reference for an lvalue. The result refers to the argument.
template <class Access, class Given, class T>
Object<Access> object_for(T& object) {
  using Plain = std::remove_const_t<T>;
  constexpr bool loading = std::same_as<Access, StateReader>;
  if constexpr (std::same_as<Plain, Skipped>) {
    static_assert(loading, "io::skip is for loading; to leave an object out of a save, do not pass it");
    return {object.name, nullptr};
  } else if constexpr (is_named<Plain>) {
    Object<Access> inner = object_for<Access, decltype(Plain::object)>(object.object);
    return {object.name, std::move(inner.transfer), inner.is_model, false, inner.may_lack};
  } else {
    static_assert(!loading || !std::is_const_v<T>, "a checkpoint cannot be loaded into a const object");
    static_assert(!loading || std::is_lvalue_reference_v<Given> || TupleLike<Plain> || PointerLike<Plain>,
                  "the object is a temporary, so nothing could use what is loaded");
    const auto transfer = [&object](Access& access) {
      if constexpr (PlainValue<T>) {
        transfer_value(access, object);
      } else if constexpr (Model<T>) {
        transfer_model(access, object);
      } else if constexpr (loading) {
        object.load_state(access);
      } else {
        std::as_const(object).save_state(access);
      }
    };
    return {default_name<Plain>(), transfer, Model<T>, true, MayBeAbsent<Plain>};
  }
}

/// Numbers the objects that share a default name, checks all names, and adds the random state.
std::vector<Object<StateWriter>> completed(std::initializer_list<Object<StateWriter>> objects);
std::vector<Object<StateReader>> completed(std::initializer_list<Object<StateReader>> objects);

template <class Access, class... Given>
std::vector<Object<Access>> objects_for(Given&&... given) {
  return completed(std::initializer_list<Object<Access>>{object_for<Access, Given>(given)...});
}

}  // namespace detail::checkpoint
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/checkpoint/impl/objects.ipp>
#endif
