// How Sampan finds the parts of a module, which is a plain struct.
#pragma once

#include <cstddef>
#include <sampan/tensor/module_traits.hpp>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

/// Lists the members that are, or hold, parameters, buffers or layers; put it after them, in a public section. Their
/// names become the names in files, as in "body.0.weight". A trailing underscore is dropped. A module that
/// leaves out such a member is refused. A derived struct's list replaces its base's, so name the inherited parts again.
///
/// In a plain struct, the compiler finds what is left out. In a class with constructors or private fields, that happens
/// when it is given to an optimizer, a file or nn::eval, and what it holds in a std::vector or behind a pointer is not
/// seen. An optimizer still refuses a parameter that nothing trains, and NoGrad a mode that nothing set.
#define SAMPAN_MEMBERS(...)                                     \
  auto sampan_members() { return std::tie(__VA_ARGS__); }       \
  auto sampan_members() const { return std::tie(__VA_ARGS__); } \
  static constexpr std::string_view sampan_member_names() { return #__VA_ARGS__; }

/// Names the members that SAMPAN_MEMBERS leaves out on purpose, such as a teacher: they are not trained, saved, frozen
/// or switched with the module. Put it in a public section.
#define SAMPAN_LEFT_OUT(...) \
  auto sampan_left_out() const { return std::tie(__VA_ARGS__); }

namespace sampan {

/// A struct with SAMPAN_MEMBERS, a Parameter or a Buffer; or a container, tuple, optional or pointer of those.
template <class M, class Plain = std::remove_cvref_t<M>>
concept Module = detail::HasMembers<Plain> || detail::StateTensor<Plain> || detail::Iterable<Plain> ||
                 detail::PointerLike<Plain> || detail::TupleLike<Plain> || std::is_empty_v<Plain>;

namespace detail {

std::string child_path(const std::string& path, std::string_view names, std::size_t position);

// NOLINTBEGIN(misc-no-recursion): as deep as modules are nested.

/// Calls `visitor(path, part)` for `module` and every module, parameter and buffer in it, parents first, in the order
/// of their listing. Tensors that hold nothing are passed over; tied ones are visited under each name.
template <class M, class Visitor>
void visit(M& module, const Visitor& visitor, const std::string& path = {}) {
  using Plain = std::remove_const_t<M>;
  [[maybe_unused]] const auto visit_tuple = [&](auto&& members, std::string_view names) {
    [[maybe_unused]] std::size_t position = 0;
    std::apply([&](auto&... member) { (detail::visit(member, visitor, child_path(path, names, position++)), ...); },
               members);
  };
  if constexpr (StateTensor<Plain>) {
    if (module.defined()) visitor(path, module);
  } else if constexpr (HasMembers<Plain>) {
    detail::require_listed_parts<Plain>(module, path);
    visitor(path, module);
    visit_tuple(module.sampan_members(), Plain::sampan_member_names());
    if constexpr (NamesMembers<Plain>) {
      Plain::sampan_named_members(module, [&](const std::string& name, auto& member) {
        detail::visit(member, visitor, child_path(path, name, 0));
      });
    }
  } else if constexpr (AnyTensor<Plain>) {
    static_assert(never<M>,
                  "a Tensor is listed in SAMPAN_MEMBERS: make it a Parameter to train it, or a Buffer to save it");
  } else if constexpr (Iterable<Plain>) {
    std::size_t position = 0;
    for (auto& item : module) detail::visit(item, visitor, child_path(path, {}, position++));
  } else if constexpr (PointerLike<Plain>) {
    if (module) detail::visit(*module, visitor, path);
  } else if constexpr (TupleLike<Plain>) {
    visit_tuple(module, {});
  } else {
    static_assert(std::is_empty_v<Plain>,
                  "this type is used as a module, but does not list its parts with SAMPAN_MEMBERS(...)");
    visitor(path, module);
  }
}

// NOLINTEND(misc-no-recursion)

}  // namespace detail

/// Calls `function(name, parameter)` for each parameter. A tied one is met under each of its names.
template <Module M, class Function>
void for_each_parameter(M& module, Function&& function) {
  detail::visit(module, [&]<class Part>([[maybe_unused]] const std::string& name, [[maybe_unused]] Part& part) {
    if constexpr (detail::is_parameter<std::remove_const_t<Part>>) function(name, part);
  });
}

/// Calls `function(name, buffer)` for each buffer.
template <Module M, class Function>
void for_each_buffer(M& module, Function&& function) {
  detail::visit(module, [&]<class Part>([[maybe_unused]] const std::string& name, [[maybe_unused]] Part& part) {
    if constexpr (detail::is_buffer<std::remove_const_t<Part>>) function(name, part);
  });
}

}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/tensor/impl/members.ipp>
#endif
