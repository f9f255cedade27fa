#include <cstdint>
#include <sampan/text.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/saved_forms.hpp"

using namespace sampan;

namespace {

using Ids = std::vector<std::int64_t>;
using Pairs = std::vector<text::Pair>;

const text::Vocabulary ten_ids = text::Vocabulary::of_ids(10);
const text::Vocabulary four_words({{"red", 1}, {"car", 2}, {"\"", 3}, {",", 4}});

/// From memory; the stream must agree.
Pairs pairs_in(const std::string& content, const text::Vocabulary& vocabulary,
               const text::PairFileOptions& options = {}) {
  const test::ScratchFolder folder;
  const auto path = folder.write("pairs", content);
  const text::PairDataset dataset(path, vocabulary, options);
  const text::PairStream stream(path, vocabulary, options);
  Pairs pairs;
  for (auto reader = stream.open(); const auto pair = reader.next();) {
    CHECK(*pair == dataset[std::ssize(pairs)]);
    pairs.push_back(*pair);
  }
  CHECK((stream.size() == dataset.size() && stream.skipped() == dataset.skipped()));
  return pairs;
}

text::Vocabulary vocabulary_in(const std::string& content) {
  const test::ScratchFolder folder;
  return text::read_vocabulary(folder.write("words", content));
}

}  // namespace

TEST_CASE("a file of ids gives the same pairs however it was saved") {
  const std::string clean = "1 2\t3\t1\n4\t5 6 0\t0\n";
  auto forms = test::saved_forms(clean);
  forms.insert(forms.end(), {{"header", "left text\tright text\tsame\n" + clean},
                             {"title", "My pairs\t\t\nquery\ttitle\tlabel\n" + clean},
                             {"spaces", " 1   2 \t 3\t1.0\t\n\t\t\t\n4\t5\u00a06\u30000\t0\t\n"},
                             {"CSV", "\"1 2\",3,TRUE\n4,\"5 6 0\",FALSE\n"},
                             {"semicolons", test::replaced(clean, "\t", ";")},
                             {"label first", "1\t1 2\t3\n0\t4\t5 6 0\n"},
                             {"named columns", "title,label,query\n3,1,1 2\n5 6 0,0,4\n"},
                             {"pandas", ",query,title,label\n0,1 2,3,1\n1,4,5 6 0,0\n"},
                             {"GLUE", "sentence1,sentence2,label,idx\n1 2,3,1,0\n4,5 6 0,0,1\n"},
                             {"relevance", "qid\tquery\ttitle\trelevance\n7\t1 2\t3\t1E+00\n7\t4\t5 6 0\t0\n"},
                             {"ranked", "7\t1\t1 2\t3\n7\t0\t4\t5 6 0\n"}});
  for (const auto& [name, content] : forms) {
    INFO(name);
    CHECK(pairs_in(content, ten_ids) == Pairs{{{1, 2}, {3}, {}, 1}, {{4}, {5, 6, 0}, {}, 0}});
  }
  CHECK(pairs_in("1\t2 3\t4 5\n6\t7\t\n", ten_ids, {text::PairKind::triples}) ==
        Pairs{{{1}, {2, 3}, {4, 5}}, {{6}, {7}, {}}});
  CHECK(pairs_in("1\t2 3\n", ten_ids, {text::PairKind::maybe_labeled}) == Pairs{{{1}, {2, 3}}});
}

TEST_CASE("a file of words keeps its quotes and commas, and loses its header") {
  const Pairs expected{{{3, 1, 2}, {2, 4, 1}, {0}}, {{1}, {3, 2, 3, 1}, {2}}};
  const std::string clean = "\" red car\tcar , red\tblue\nred\t\" car \" red\tcar\n";
  for (const std::string& content :
       {clean, "query\tpositive\tnegative\n" + clean,
        std::string("\"\"\" red car\",\"car , red\",blue\nred,\"\"\" car \"\" red\",car\n")}) {
    CHECK(pairs_in(content, four_words, {text::PairKind::triples}) == expected);
  }
}

TEST_CASE("columns are never taken for what they are not") {
  using enum text::PairColumn;
  const text::PairFileOptions triples{text::PairKind::triples};
  const Pairs triple{{{1}, {2}, {1, 2}}};
  CHECK(pairs_in("positive\tnegative\tanchor\ncar\tred car\tred\n", four_words, triples) == triple);
  CHECK(pairs_in("sent0,sent1,hard_neg\nred,car,red car\n", four_words, triples) == triple);
  CHECK(pairs_in("id\tquery text\ttitle text\n17\tred\tcar\n", four_words, {text::PairKind::maybe_labeled}) ==
        Pairs{{{1}, {2}}});
  CHECK(pairs_in("doctor\tdoctors\nred\tcar\n", four_words, {text::PairKind::maybe_labeled}).size() == 2);
  CHECK(pairs_in("7\t1\t4 5\t\n", ten_ids) == Pairs{{{4, 5}, {}, {}, 1}});
  CHECK(pairs_in("red car\tcar\t1\t7\n", four_words, {.columns = {query, title, label, ignored}}) ==
        Pairs{{{1, 2}, {2}, {}, 1}});

  const auto refused = [](const std::string& content, const text::PairFileOptions& options,
                          const std::string& message) {
    CHECK_THROWS_WITH(pairs_in(content, four_words, options), ContainsSubstring(message));
  };
  refused("1\tred\tcar\n0\tcar\tred\n", triples, "this file has labels, in column 1");
  refused("red\tcar\t2.0\ncar\tred\t0.0\n", triples, "this file has labels, in column 3");
  refused("red car\tcar\t1\t7\n", {}, "and one label or score, but its columns seem to be");
  refused("query\ttitle\tlabel\ttext\nred\tcar\t1\tweb\n", {}, "seem to be query, title, label, title");
  refused("red\tcar\tNaN\nred\tcar\t1\nred\tcar\t0\n", {}, "line 1: the label must be");
  refused("red car\tcar\tyes\nred\tcar\t1\nred\tcar\t0\n", {}, "line 1: the label must be");
}

TEST_CASE("a malformed line is named, or on request skipped") {
  const auto refused = [](const std::string& line, const std::string& message) {
    const std::string content = "1\t2\t0\n\n" + line + "\n3\t4\t1\n";
    CHECK_THROWS_WITH(pairs_in(content, ten_ids, {.classes = 2}), ContainsSubstring("pairs: line 3: " + message));
    CHECK(pairs_in(content, ten_ids, {.classes = 2, .skip_bad_lines = true}).size() == 2);
  };
  refused("1 10\t2\t0", "found the token id 10, but ids must be in [0, 10)");
  refused("1\t-1\t0", "found the token id -1");
  refused("1\t2 x\t0", "found 'x' where a token id must be");
  refused("1\t99999999999999999999\t0", "found '99999999999999999999'");
  refused("1\t2", "needs 3 columns (query, title, label) between tabs, but it has 2");
  refused("1\t2\t0\t5", "needs 3 columns");
  refused("1\t2\t2", "the label must be a whole number in [0, 2), but it is '2'");
  refused("1\t2\t0.5", "the label must be");
  CHECK_THROWS_WITH(pairs_in("1\t2\t0\n1\t\xff\t0\n", ten_ids),
                    ContainsSubstring("line 2: '\\xff\\x090' is not UTF-8"));
  CHECK_THROWS_WITH(pairs_in("\n", ten_ids), ContainsSubstring("it has no lines"));
  CHECK_THROWS_WITH(pairs_in("1\t2 10\t0\n", ten_ids, {.skip_bad_lines = true}),
                    ContainsSubstring("no sample that is well formed; line 1"));
}

TEST_CASE("a vocabulary is built by count, or hashed, and comes back from its JSON") {
  text::VocabularyBuilder builder({.lowercase = true});
  builder.add("The cat  the DOG the dog <unk>");
  builder.add("\"a\\b\" emu");
  const text::Vocabulary all = builder.build();
  CHECK(all.encode("the dog \"a\\b\" cat EMU yak") == Ids{1, 2, 3, 4, 5});
  CHECK(builder.build({.min_count = 2}).size() == 3);
  CHECK(builder.build({.max_size = 2}).encode(std::vector{"dog", "the the"}).to_vectors() ==
        std::vector<Ids>{{0}, {1, 1}});
  CHECK_THROWS_WITH(builder.build({.min_count = 4}), ContainsSubstring("leave none of 6 words"));

  const text::Vocabulary letters({{"日", 1}, {"a", 2}}, {.characters = true, .keep_unknown = true});
  CHECK(letters.encode("a日本 a") == Ids{2, 1, 0, 2});
  // FNV-1a's published values for these two are af63dc4c8601ec8c and 85944171f73967e8.
  const text::Vocabulary hashed = text::Vocabulary::hashed(65537);
  CHECK(hashed.encode("a foobar") == Ids{1 + 0xec8c, 1 + 0x67e8});
  for (const text::Vocabulary* each : {&all, &letters, &hashed, &ten_ids})
    CHECK(text::Vocabulary::from_json(each->to_json()) == *each);
  CHECK_THROWS_WITH(text::Vocabulary::from_json(test::replaced(letters.to_json(), "\"a\":2", "\"a\":3")),
                    ContainsSubstring("'words.a' must be"));
}

TEST_CASE("a vocabulary file has ids, or is a list") {
  auto forms = test::saved_forms("red\t1\ncar\t2\n\"\t3\n,\t4\n");
  forms.insert(forms.end(), {{"list", "red\ncar\n\"\n,\n"},
                             {"spaces", "red 1\ncar 2\n\" 3\n, 4\n"},
                             {"CSV", "word,id\nred,1\ncar,2\n\"\"\"\",3\n\",\",4\n"}});
  for (const auto& [name, content] : forms) {
    INFO(name);
    CHECK(vocabulary_in(content) == four_words);
  }
  const text::Vocabulary gaps = vocabulary_in("<unk>\t5\na\t9\na\t2\n");
  CHECK(gaps.size() == 10);
  CHECK(gaps.encode("a <unk>") == Ids{9, 0});
  CHECK_THROWS_WITH(vocabulary_in("a\t1\nb\t2\n\t3\n"), ContainsSubstring("line 3: it has an id, but no word"));
  CHECK_THROWS_WITH(vocabulary_in("a\tNaN\nb\t2\n"), ContainsSubstring("line 1: needs an id"));
  CHECK_THROWS_WITH(vocabulary_in("a\t1\nb\tx\n"), ContainsSubstring("line 2: needs an id"));
  CHECK_THROWS_WITH(vocabulary_in("a\t1\nb\t1\n"), ContainsSubstring("line 2: 'a' has the id 1 too"));
}
