// The server and the trainer, each against a scripted transport.
#include <deque>
#include <random>
#include <sampan/dist/pserver/server.hpp>
#include <sampan/dist/pserver/server_exchange.hpp>
#include <sampan/ops/reduce.hpp>

#include "support/catch.hpp"
#include "support/job_cases.hpp"

namespace {

using namespace sampan;
namespace ps = detail::pserver;

struct ScriptedTransport : ps::Transport {
  void send(Index /*peer*/, ps::Message message) override { sent.push_back(std::move(message)); }
  ps::Event next() override {
    if (events.empty()) throw JobError("the script has ended");
    ps::Event event = std::move(events.front());
    events.pop_front();
    return event;
  }
  void refuse(Index /*peer*/, std::string_view reason) override { refusals.emplace_back(reason); }
  void close(std::string_view /*failure*/) noexcept override {}

  std::deque<ps::Event> events;
  std::vector<ps::Message> sent;
  std::vector<std::string> refusals;
};

/// Stands for one server that changes nothing, and whose rows are all zero.
struct IdleServer final : ScriptedTransport {
  void send(Index peer, ps::Message message) override {
    const auto verb = static_cast<ps::Verb>(message.kind);
    const Index row_bytes = std::ssize(ps::bytes_of(message.payload)) * 64;
    const detail::Array payload = verb == ps::Verb::fetch_rows
                                      ? detail::Array::zeros(Cpu::memory(), DType::u8, {row_bytes})
                                      : ps::joined({ps::raw_one(detail::StepControl{})});
    if (verb >= ps::Verb::describe)
      events.push_back({ps::Event::Kind::message, peer, ps::message_of(ps::Verb::done, {}, payload)});
    sent.push_back(std::move(message));
  }
};

/// Notes how many gradients had been sent when backward came to it.
struct BackwardSpy final : detail::Node {
  BackwardSpy(const detail::Value& input, std::function<void()> then)
      : Node("spy", input.node->accumulate), note(std::move(then)) {
    inputs = {input.node};
    dims = input.dims();
  }
  void backward(detail::BackwardStep& step) override {
    note();
    step.give(0, step.gradient());
  }

  std::function<void()> note;
};

struct ScriptedTrainer {
  ScriptedTrainer() {
    auto made = std::make_unique<IdleServer>();
    server = made.get();
    const auto client =
        std::make_shared<ps::Client>(dist::ServerSettings{}, [&](const ps::Placer&) { return std::move(made); });
    const auto exchange = std::make_shared<ps::ServerExchange>(
        client, detail::Attachment{optimizer->engine(), detail::collect_state(net), "policies"}, true);
    optimizer->engine()->exchange = exchange;
    exchange->gather({}, false, 1);
  }

  Index count(ps::Verb verb) const {
    return std::ranges::count(server->sent, static_cast<std::uint16_t>(verb), &ps::Message::kind);
  }

  test::JobNet net;
  std::unique_ptr<test::JobOptimizer> optimizer = test::policy_case("sgd").optimizer_for(net);
  IdleServer* server;
};

}  // namespace

TEST_CASE("a trainer sends gradients while backward goes on, and each once") {
  ScriptedTrainer trainer;
  Index sent_by_then = -1;
  const auto inner = trainer.net.hidden(Tensor<Shape<dyn, 260>, double>::ones({2, 260}));
  auto spy =
      std::make_shared<BackwardSpy>(detail::value_of(inner), [&] { sent_by_then = trainer.count(ps::Verb::gradient); });
  const auto watched = detail::tensor_like<std::remove_const_t<decltype(inner)>>({detail::value_of(inner).array, spy});
  trainer.optimizer->minimize({sum(trainer.net.out(watched)), 2});
  CHECK(sent_by_then == 2);
  CHECK(trainer.count(ps::Verb::gradient) == 4);
}

TEST_CASE("a server meets any change to a trainer's messages with an answer or a refusal") {
  ScriptedTrainer trainer;
  trainer.optimizer->set_group("*.bias", {.lr_factor = 0.5});
  trainer.optimizer->minimize(test::job_loss(trainer.net, 0, 3));
  std::vector<ps::Message> script = trainer.server->sent;
  const std::vector<double> totals((detail::collect_state(trainer.net).size() + 1) * detail::sums_per_pass);
  script.push_back(ps::message_of(ps::Verb::totals, {}, ps::joined({ps::raw(totals)})));
  const std::int64_t row = 5;
  const std::uint64_t count = 64;
  script.push_back(ps::message_of(ps::Verb::fetch_rows, {0}, ps::joined({ps::raw_one(row)})));
  script.push_back(ps::message_of(ps::Verb::download, {0, 0, 8}, ps::joined({ps::raw_one(count)})));
  script.push_back(ps::message_of(ps::Verb::upload, {0, 0, 8}, ps::joined({ps::raw_one(count)})));

  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 150; ++trial) {
    ScriptedTransport transport;
    for (const ps::Message& message : script) {
      // The server computes in its payloads.
      transport.events.push_back(
          {ps::Event::Kind::message, 0, {message.kind, message.words, ps::joined({ps::bytes_of(message.payload)})}});
    }
    ps::Message& changed = transport.events[random() % script.size()].message;
    const std::int64_t words[] = {-1, 1, 2, 7, 300, 153600, INT64_MAX, INT64_MIN};
    const std::span<const std::byte> bytes = ps::bytes_of(changed.payload);
    if (trial % 3 == 1) changed.words[random() % 3] = words[random() % 8];
    if (trial % 3 == 2) changed.payload = ps::joined({bytes.first(random() % (bytes.size() + 1))});
    if (trial % 3 == 0 && trial > 0) changed.kind = static_cast<std::uint16_t>(random() % 36);
    transport.events.push_back({ps::Event::Kind::message, 0, ps::message_of(ps::Verb::gather, {1})});
    transport.events.push_back({ps::Event::Kind::left, 0});

    test::JobNet placeholders;
    const auto optimizer = test::policy_case("momentum").optimizer_for(placeholders);
    const optim::Optimizer typed{placeholders, optim::Momentum{}};
    const dist::ServerSettings settings{.role = dist::Role::server};
    try {
      ps::Server(transport, settings, *optimizer->engine(), &detail::OptimizerAccess::program(typed), "policies").run();
    } catch (const JobError&) {
      REQUIRE(trial > 0);
    }
    refused += transport.refusals.empty() ? 0 : 1;
  }
  CHECK(refused > 60);
}
