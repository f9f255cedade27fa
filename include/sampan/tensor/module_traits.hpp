// The kinds of type that a module is made of, and whether a module has listed all its parts.
#pragma once

#include <array>
#include <cstddef>
#include <exception>
#include <iterator>
#include <memory>
#include <sampan/tensor/parameter.hpp>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

namespace sampan::detail {

template <class M>
concept HasMembers = requires(M& module) { module.sampan_members(); };
struct IgnoreMember {
  void operator()(const std::string& /*name*/, auto& /*member*/) const {}
};

/// A layer with further members, whose names are made at run time: it calls `visit(name, member)` for each.
template <class M>
concept NamesMembers = requires(M& module) { M::sampan_named_members(module, IgnoreMember{}); };

template <class M>
concept HasMode = requires(M& module) { module.set_training(true); };

/// A layer in which one example's output depends on the others.
template <class M>
concept MixesExamples = M::mixes_examples;

template <class M>
concept StateTensor = is_parameter<M> || is_buffer<M>;
template <class M>
concept Iterable = requires(M& range) { std::begin(range), std::end(range); };
template <class M>
concept PointerLike = requires(M& holder) { *holder, static_cast<bool>(holder); } && !std::is_empty_v<M>;
template <class M>
concept TupleLike = requires { std::tuple_size<M>::value; };

template <class T>
concept CompleteClass = std::is_class_v<T> && requires { sizeof(T); };

/// How many parts a member counts as: one if it has parameters, buffers or a mode, and one for each item of a C array.
/// `Depth` ends the search in a type that holds itself.
template <class Member, int Depth = 12>
constexpr std::size_t parts_in();

template <class Members, int Depth>
inline constexpr std::size_t parts_in_tuple = 0;
template <class... Members, int Depth>
inline constexpr std::size_t parts_in_tuple<std::tuple<Members...>, Depth> = (parts_in<Members, Depth>() + ... + 0);
template <class First, class Second, int Depth>
inline constexpr std::size_t parts_in_tuple<std::pair<First, Second>, Depth> =
    parts_in_tuple<std::tuple<First, Second>, Depth>;

template <class M>
using MembersOf = std::remove_cvref_t<decltype(std::declval<M&>().sampan_members())>;

template <class Member, int Depth>
constexpr std::size_t parts_in() {
  using M = std::remove_cvref_t<Member>;
  if constexpr (std::is_array_v<M>) {
    return std::extent_v<M> * parts_in<std::remove_extent_t<M>, Depth>();
  } else if constexpr (Depth == 0 || !CompleteClass<M>) {
    return 0;
  } else if constexpr (StateTensor<M> || NamesMembers<M> || (HasMembers<M> && HasMode<M>)) {
    return 1;
  } else if constexpr (HasMembers<M>) {
    return parts_in<MembersOf<M>, Depth - 1>();
  } else if constexpr (requires(M& range) { *std::begin(range); }) {
    return parts_in<decltype(*std::begin(std::declval<M&>())), Depth - 1>() > 0 ? 1 : 0;
  } else if constexpr (PointerLike<M>) {
    return parts_in<decltype(*std::declval<M&>()), Depth - 1>() > 0 ? 1 : 0;
  } else {
    return parts_in_tuple<M, Depth - 1> > 0 ? 1 : 0;
  }
}

// The fields of a plain struct are found by asking the compiler which initialisers the struct would take. None of these
// is ever called.

struct AnyField {
  template <class T>
  operator T() const {
    std::terminate();
  }
};

template <class T, class M>
concept PartField = (parts_in<T>() > 0) && !std::is_base_of_v<T, M>;

/// Initialises only a field of `M` that is a part, or only one that is not. Without the deleted conversion, the
/// compiler would go on to try the first field of that field.
template <class M, bool IsPart>
struct FieldIf {
  template <class T>
    requires(PartField<T, M> == IsPart)
  operator T() const {
    std::terminate();
  }
  template <class T>
    requires(PartField<T, M> != IsPart)
  operator T() const = delete;
};

template <class M, class Fields, std::size_t At, class Probe, class = void>
inline constexpr bool takes_at = false;
template <class M, std::size_t... Field, std::size_t At, class Probe>
inline constexpr bool takes_at<M, std::index_sequence<Field...>, At, Probe,
                               std::void_t<decltype(M{std::conditional_t<Field == At, Probe, AnyField>{}...})>> = true;

/// Among the first `Count` fields. A field that takes anything, as std::any does, is no part.
template <class M, std::size_t Count, std::size_t... Field>
constexpr std::size_t parts_in_fields(std::index_sequence<Field...> /*fields*/) {
  using Fields = std::index_sequence<Field...>;
  if constexpr (Count == 0) {
    return 0;
  } else if constexpr (takes_at<M, Fields, 0, AnyField>) {
    return (
        std::size_t{takes_at<M, Fields, Field, FieldIf<M, true>> && !takes_at<M, Fields, Field, FieldIf<M, false>>} +
        ...);
  } else {
    return parts_in_fields<M, Count - 1>(std::make_index_sequence<Count - 1>{});
  }
}

template <class M>
auto left_out_of([[maybe_unused]] const M& module) {
  if constexpr (requires { module.sampan_left_out(); }) {
    return module.sampan_left_out();
  } else {
    return std::tuple<>{};
  }
}

/// False if `M` is seen to have more parts than it names.
template <class M, class... Listed, class... LeftOut>
constexpr bool names_its_fields(const std::tuple<Listed...>* /*listed*/, const std::tuple<LeftOut...>* /*left_out*/) {
  // Most structs have no room for another part, which spares the compiler the search.
  if constexpr (std::is_aggregate_v<M> && sizeof(M) >= (sizeof(Listed) + ... + sizeof(void*))) {
    constexpr std::size_t most_fields = sizeof...(Listed) + sizeof...(LeftOut) + 16;
    return parts_in_fields<M, most_fields>(std::make_index_sequence<most_fields>{}) <=
           (parts_in<Listed>() + ... + 0) + (parts_in<LeftOut>() + ... + 0);
  } else {
    return true;
  }
}

template <class M, class Listed, std::size_t... I, class LeftOut, std::size_t... J>
void check_marks(const M& module, const std::string& path, [[maybe_unused]] const Listed& listed,
                 std::index_sequence<I...> /*listed*/, [[maybe_unused]] const LeftOut& left_out,
                 std::index_sequence<J...> /*left_out*/) {
  const std::array<AddressRange, sizeof...(I) + sizeof...(J)> named{
      AddressRange{std::addressof(std::get<I>(listed)), sizeof(std::tuple_element_t<I, Listed>)}...,
      AddressRange{std::addressof(std::get<J>(left_out)), sizeof(std::tuple_element_t<J, LeftOut>)}...};
  refuse_unlisted_parts({std::addressof(module), sizeof(M)}, named, M::sampan_member_names(), path);
}

/// Refuses a module with a part that is in neither of its lists: a plain struct at compile time, and any other class
/// each time it is visited, since an optional member may have been filled by then.
template <HasMembers M>
void require_listed_parts([[maybe_unused]] const M& module, [[maybe_unused]] const std::string& path) {
  if constexpr (!NamesMembers<M>) {
    using Listed = MembersOf<const M>;
    using LeftOut = decltype(detail::left_out_of(module));
    static_assert(names_its_fields<M>(static_cast<const Listed*>(nullptr), static_cast<const LeftOut*>(nullptr)),
                  "SAMPAN_MEMBERS leaves out a member with parameters, buffers or a mode, which would not be trained, "
                  "saved or switched by nn::eval: add it to the list, or add the line SAMPAN_LEFT_OUT(member)");
    detail::check_marks(module, path, module.sampan_members(), std::make_index_sequence<std::tuple_size_v<Listed>>{},
                        detail::left_out_of(module), std::make_index_sequence<std::tuple_size_v<LeftOut>>{});
  }
}

}  // namespace sampan::detail
