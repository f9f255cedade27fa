// The settings of an operation, as a tool reads them without knowing the operation's type.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <sampan/core/array.hpp>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

/// Lists the members of a record or a functor that decide its result. Each is named as it is written here.
#define SAMPAN_ATTRIBUTES(...) \
  void list_attributes(::sampan::detail::AttributeSink& sink) const { sink.take(#__VA_ARGS__, {__VA_ARGS__}); }

namespace sampan::detail {

/// One setting. A list or an array is only referred to.
struct AttributeValue {
  enum class Kind : std::uint8_t { integer, real, integers, array };

  template <class N>
    requires std::integral<N> || std::is_enum_v<N>
  AttributeValue(N number) : kind(Kind::integer), integer(static_cast<Index>(number)) {}
  AttributeValue(double number) : kind(Kind::real), real(number) {}
  AttributeValue(std::span<const Index> list) : kind(Kind::integers), integers(list) {}
  AttributeValue(const std::vector<Index>& list) : kind(Kind::integers), integers(list) {}
  AttributeValue(const Dims& list) : kind(Kind::integers), integers(list.begin(), list.end()) {}
  AttributeValue(const Array& values) : kind(Kind::array), array(&values) {}

  Kind kind;
  Index integer = 0;
  double real = 0;
  std::span<const Index> integers{};
  const Array* array = nullptr;
};

struct SAMPAN_VISIBLE AttributeSink {
  /// `names` has a name for each value, with ", " in between.
  virtual void take(const char* names, std::initializer_list<AttributeValue> values) = 0;

 protected:
  ~AttributeSink() = default;
};

template <class Owner>
void list_attributes_of([[maybe_unused]] const Owner& owner, [[maybe_unused]] AttributeSink& sink) {
  if constexpr (requires { owner.list_attributes(sink); }) owner.list_attributes(sink);
}

struct Attribute {
  std::string_view name;
  AttributeValue value;
};

struct AttributeList final : AttributeSink {
  SAMPAN_DECL void take(const char* names, std::initializer_list<AttributeValue> values) override;

  std::vector<Attribute> attributes;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/engine/impl/attributes.ipp>
#endif
