#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>
#include <sampan/text.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/memory_cap.hpp"
#include "support/saved_forms.hpp"

using namespace sampan;

namespace {

using Kind = text::PairKind;

/// Each sample as "query|title|label;", and then the number of pairs without a label, if there are any.
std::string samples_at(const std::filesystem::path& path, text::PairFileOptions options) {
  if (options.kind == Kind::labeled) options.label_names = text::find_labels(path, options).names;
  text::PairReader reader(path, options);
  std::string all;
  while (reader.read([&](const text::PairLine& line) {
    for (const std::string& each : line.texts) all += each + '|';
    if (reader.has_labels())
      all += options.label_names.empty() ? detail::text(line.score) : options.label_names[line.label];
    all += ';';
  })) {
  }
  return reader.unlabeled() > 0 ? all + std::to_string(reader.unlabeled()) : all;
}

/// A ~ stands for a tab.
std::string samples_in(const std::string& content, const text::PairFileOptions& options) {
  const test::ScratchFolder folder;
  return samples_at(folder.write("pairs", test::replaced(content, "~", "\t")), options);
}

void check_samples(Kind kind, const std::string& expected, const std::vector<std::string>& files) {
  for (const std::string& content : files) {
    INFO(content);
    std::string found;
    CHECK_NOTHROW(found = samples_in(content, {kind}));
    CHECK(found == expected);
  }
}

void check_refusal(Kind kind, const std::string& content, const std::string& message) {
  INFO(content.substr(0, 200));
  CHECK_THROWS_WITH(samples_in(content, {kind}), ContainsSubstring(message));
}

}  // namespace

// NOLINTBEGIN(bugprone-suspicious-missing-comma): the lines of one file
TEST_CASE("files of scores are read in their published layouts") {
  check_samples(
      Kind::scored, "a b|c d|4.5;e f|g h|0;",
      {"main-captions~MSRvid~2012test~0001~4.500~a b~c d\nmain-forum~x~2016~0002~0~e f~g h~one source~another\n",
       "index~genre~filename~year~old_index~source1~source2~sentence1~sentence2~score\n"
       "0~main-news~x~2014~0001~none~none~a b~c d~4.500\n1~main-news~x~2014~0004~none~none~e f~g h~0.000\n",
       "pair_ID~sentence_A~sentence_B~relatedness_score~entailment_judgment\n"
       "1~a b~c d~4.5~NEUTRAL\n2~e f~g h~0~NEUTRAL\n",
       "pair_ID~sentence_A~sentence_B~entailment_label~relatedness_score~entailment_AB~entailment_BA~"
       "sentence_A_original~sentence_B_original~sentence_A_dataset~sentence_B_dataset~SemEval_set\n"
       "1~a b~c d~NEUTRAL~4.5~A_neutral_B~B_neutral_A~i j~k l~FLICKR~FLICKR~TRAIN\n"
       "2~e f~g h~NEUTRAL~0~A_neutral_B~B_neutral_A~i j~k l~FLICKR~FLICKR~TRIAL\n",
       "split~genre~dataset~year~sid~score~sentence1~sentence2\ndev~g~d~2012~1~4.5~a b~c d\ndev~g~d~2012~2~0~e f~g h\n",
       "4.5~a b~c d\n0~e f~g h\n", "a b,c d,4.5\ne f,g h,0.0\n",
       "Sentence2;Score;Sentence1\nc d;4,500;a b\ng h;0;e f\n", "0,1,2\na b,c d,4.5\ne f,g h,0\n",
       R"({"sentence_pair_id": "0", "sentence1": "a b", "sentence2": "c d", "label": 4.5})"
       "\n"
       R"({"label": 0.0, "sentence2": "g h", "sentence1": "e f", "sentence_pair_id": "1", "more": [{}]})"});

  check_samples(Kind::scored, "a b|c d|4;e f|g h|0;1", {"4~a b~c d\n~i j~k l\n0~e f~g h\n"});

  const test::ScratchFolder folder;
  const auto input = folder.write("STS2016.input.news.txt", "a b\tc d\tx\ty\ni j\tk l\tx\ty\ne f\tg h\tx\ty\n");
  folder.write("STS2016.gs.news.txt", "4\n\n0\n");
  CHECK(samples_at(input, {Kind::scored}) == "a b|c d|4;e f|g h|0;1");
  CHECK(text::find_labels(input, {Kind::scored}).scores == text::ScoreRange{0, 4});
  CHECK(text::ScoredPairDataset(input, text::Vocabulary::hashed(9), {Kind::scored})[0].label == 4);
  CHECK_THROWS_WITH(text::PairDataset(input, text::Vocabulary::hashed(9), {Kind::scored}),
                    ContainsSubstring("needs a ScoredPair"));
  folder.write("STS2016.gs.news.txt", "4\n\n");
  CHECK_THROWS_WITH(samples_at(input, {Kind::scored}), ContainsSubstring("gs.news.txt: it ends before line 3"));
  folder.write("STS2016.gs.news.txt", "4\n\n0\n1\n");
  CHECK_THROWS_WITH(samples_at(input, {Kind::scored}), ContainsSubstring("line 4: the input file has no pair"));
}

TEST_CASE("files of classes are read in their published layouts") {
  check_samples(
      Kind::labeled, "\"a b|c d|neutral;e f|g h\"|entailment;1",
      {"gold_label~sentence1_parse~sentence2_parse~sentence1~sentence2~captionID~pairID~label1~label2~label3\n"
       "neutral~( a )~( c )~\"a b~c d~1.jpg#0~1n~neutral~~\n-~( i )~( k )~i j~k l~2.jpg#0~2c~neutral~entailment~\n"
       "entailment~( e )~( g )~e f~g h\"~3.jpg#0~3e~neutral\n",
       "index~promptID~genre~sentence1~sentence2~label1~gold_label\n0~7~slate~\"a b~c d~entailment~neutral\n"
       "1~8~slate~i j~k l~neutral~-\n2~9~slate~e f~g h\"~neutral~neutral~neutral~neutral~neutral~entailment\n",
       R"({"annotator_labels": ["x"], "gold_label": "neutral", "pairID": "1n", "sentence1": "\"a b", "sentence2": "c d"}
          {"annotator_labels": ["x"], "gold_label": "-", "pairID": "2c", "sentence1": "i j", "sentence2": "k l"}
          {"gold_label": "entailment", "pairID": "3e", "sentence1": "e f", "sentence2": "g h\""})",
       "neutral~\"a b~c d\n-~i j~k l\nentailment~e f~g h\"\n"});
  check_samples(
      Kind::labeled, "a b|c d|1;e f|g h|0;",
      {"Quality~#1 ID~#2 ID~#1 String~#2 String\n1~702876~702977~a b~c d\n0~2108705~2108831~e f~g h\n",
       "1~702876~702977~a b~c d\n0~2108705~2108831~e f~g h\n", "1~a b~c d~4711\n0~e f~g h~815\n",
       "test_id,question1,question2,is_duplicate\n1,a b,c d,1\n2,e f,g h,0\n",
       "qtext,label,atext\na b,1,c d\ne f,0,g h\n",
       "Pairs, exported\n\nquery,title,label,source\na b,c d,1,web\ne f,g h,0,web\n", "q1~a b~c d~1\nq1~e f~g h~0\n"});
  check_samples(Kind::labeled, "a\n\"b\"|c d|1;e\tf|g|0;",
                {"id~qid1~qid2~question1~question2~is_duplicate\n0~1~2~\"a\n\"\"b\"\"\n\"~c d~1\n1~3~4~\"e~f\"~g~0\n"});
  check_samples(Kind::labeled, "a|b\nc\nd|1;e|\"f|0;g|h|1;", {"label~text1~text2\n1~a~\"b\nc\nd\"\n0~e~\"f\n1~g~h\n"});
  check_refusal(Kind::labeled, "label~text1~text2\n1~a~\"b\nc\n0~e~f\n", "line 2: a quote is opened here");
  check_samples(Kind::labeled, "a b|c d|2;1", {"premise,hypothesis,label\na b,c d,2\ne f,g h,-1\n"});
  check_samples(Kind::maybe_labeled, "a b|c d|;e f|g h|;",
                {"sentence1,sentence2,label,idx\na b,c d,-1,0\ne f,g h,-1,1\n",
                 "test_id,question1,question2\n0,a b,c d\n1,e f,g h\n"});
  check_refusal(Kind::labeled, "text1,text2,label\na b,c d,1\ne f,g h,-1\n",
                "line 3: the label must be a whole number");
  check_refusal(Kind::labeled, "query~title~label\na b~c d~1\n~~0\n", "line 3: its texts are empty");
}
// NOLINTEND(bugprone-suspicious-missing-comma)

TEST_CASE("labels that are words get names, and an unseen one is refused by name") {
  const test::ScratchFolder folder;
  const auto names_of = [&](const std::string& one, const std::string& other) {
    return text::find_labels(folder.write("pairs", "query,title,label\na,b," + one + "\nc,d," + other), {}).names;
  };
  using Names = std::vector<std::string>;
  CHECK(names_of("entailment", "not_entailment") == Names{"not_entailment", "entailment"});
  CHECK(names_of("TRUE", "FALSE").empty());
  CHECK(names_of("Égal", "e\u0301gal") == Names{"Égal"});
  CHECK(names_of("Yes", "no") == Names{"no", "Yes"});
  const text::Vocabulary words = text::build_vocabulary(folder / "pairs", {});
  CHECK(words.size() == 5);
  CHECK(text::PairDataset(folder / "pairs", words, {.label_names = {"NO", "YES"}})[0].label == 1);
  CHECK_THROWS_WITH(text::PairDataset(folder / "pairs", words), ContainsSubstring("need their names"));
  CHECK_THROWS_WITH(text::PairDataset(folder / "pairs", words, {.label_names = {"yes", "maybe"}}),
                    ContainsSubstring("line 3: the label 'no' is none of the classes, which are yes, maybe"));
  check_refusal(Kind::labeled, "query,title,label\na,b,yes\nc,d,no\ne,f,NaN\n", "line 4: the label 'NaN' is no name");
}

TEST_CASE("a score, a label, an id or a header never becomes a text") {
  for (const Kind kind : {Kind::triples, Kind::positives}) {
    check_refusal(kind, "sentence1,sentence2,score\na b,c d,4.5\n", "this file has labels, in column 3");
    check_refusal(kind, "a b,c d,4.5\n", "this file has labels, in column 3");
    check_refusal(kind, "1 2~3 4~4.5\n5 6~7 8~0.5\n", "this file has labels, in column 3");
    check_refusal(kind, "a b~c d~entailment\ne f~g h~neutral\n", "this file has labels, in column 3");
    check_refusal(kind, "a b~c d~same\ne f~g h~other\ni j~k l~same\n", "this file has labels, in column 3");
    check_refusal(kind, "query,title,verdict\na b,c d,1\ne f,g h,0\n", "this file has labels, in column 3");
    check_refusal(kind, "doc-1~a b~c d\ndoc-2~e f~g h\n", R"("columns": {"train": ["ignored", "query", "title"]})");
    check_refusal(kind, "1~a b~c d\n2~e f~g h\n3~i j~k l\n", "The first rows are:\n  1 | a b | c d\n  2 | e f | g h");
    check_refusal(kind, "question,answer,source\na b,c d,an old book\n",
                  "the role of the column 'source' is not known");
    check_refusal(kind, "frage~gut~schlecht\na b c~d e f~g h i\n", "line 1: this may be a header");
  }
  check_refusal(Kind::positives, "My export, final\nanchor,positive\na b,c d\n",
                "line 1: it stands above the header in line 2");
  check_refusal(Kind::positives, "My export\na b,c d\ne f,g h\n", "but it has 1; if it is a title, delete it");
  check_samples(Kind::labeled, "a b|c d|1;",
                {"Source:~the web\nid~qid1~qid2~question1~question2~is_duplicate\n0~1~2~a b~c d~1\n"});
  check_refusal(Kind::triples, "word1~word2~word3\ncar~auto~tree\n", "line 1: this may be a header");
  check_samples(Kind::labeled, "car|a b|1;car|c d|0;tree|e f|1;",
                {"car~a b~1\ncar~c d~0\ntree~e f~1\n", "0~1~car~a b\n0~0~car~c d\n1~1~tree~e f\n",
                 "a~car~a b~1\na~car~c d~0\nb~tree~e f~1\n"});
  check_refusal(Kind::scored, "1~a b~c d\n2~e f~g h\n3~i j~k l\n", "one label or score");
  check_refusal(Kind::maybe_labeled, "a b~c d~1~0\ne f~g h~0~0\n", R"("columns": {"test": [)");
  check_refusal(Kind::labeled, "a b,c d,4.5\ne f,g h,0.5\n", "column 3 holds real-valued scores");
  check_refusal(Kind::scored, "text1,text2,score\na,b,4.5\nTotal,,4.5\n", "line 3: it is a summary");
  check_refusal(Kind::labeled, "text1,text2,label\na,b,yes\nc,d,yes.\n", "line 3: the label 'yes.' differs");
  check_samples(Kind::triples, "a|b|c|;", {"query,positive,negative,remark\na,b,c,d e\n"});
  check_refusal(Kind::triples, "a b~c d\n", "set loss.in_batch_negatives");
  check_samples(Kind::positives, "a b|c d|;", {"a b~c d\n", "anchor,positive\na b,c d\n", R"(["a b", "c d"])"});
  using enum text::PairColumn;
  CHECK(samples_in("x~y~z\n1~a b~c d\n", {.kind = Kind::scored, .columns = {score, title, query}}) == "c d|a b|1;");
}

TEST_CASE("a fault in JSON Lines is named with its line, or on request skipped") {
  const std::string good = R"({"anchor": "a, b", "positive": "c", "negative": "d"})" + std::string("\n");
  for (const auto& [name, content] : test::saved_forms(good + good)) {
    INFO(name);
    CHECK(samples_in(content, {Kind::triples}) == "a, b|c|d|;a, b|c|d|;");
  }
  const auto refused = [&](const std::string& line, const std::string& message) {
    check_refusal(Kind::triples, line + '\n' + good, "pairs: line 1: " + message);
    CHECK(samples_in(line + '\n' + good, {.kind = Kind::triples, .skip_bad_lines = true}) == "a, b|c|d|;");
  };
  refused(R"({"anchor": "a", "positive": "c"})", "'negative' is missing");
  refused(R"({"anchor": "a", "positive": "c", "negative": ["d", "e"]})", "'negative' is a list");
  refused(R"({"anchor": "a", "anchor": "b"})", "the key 'anchor' is given twice");
  refused(R"({"anchor": "a", "posi)", "it is not valid JSON, at byte");
  refused("{'anchor': 'a'}", "it is not valid JSON");
  refused("My triples", "needs a JSON object");
  check_refusal(Kind::triples, "[\n" + good + "]\n", "it is one JSON document");
}

TEST_CASE("pair files and vocabulary files are read in their stated encoding") {
  for (const char* content : {"query,title\nth\xe9,\x80\n", "{\"query\": \"th\xe9\", \"title\": \"\x80\"}"}) {
    CHECK(samples_in(content, {.kind = Kind::positives, .encoding = "CP1252"}) == "thé|€|;");
    check_refusal(Kind::positives, content, "is not UTF-8; save the file as UTF-8, or set the option encoding");
  }
  const test::ScratchFolder folder;
  const auto words = folder.write("words", "\xd6\xd0\t7\n");
  CHECK(text::read_vocabulary(words, {}, "GBK").encode("中") == std::vector<std::int64_t>{7});
  CHECK_THROWS_WITH(text::read_vocabulary(words),
                    ContainsSubstring("line 1: ") && ContainsSubstring("option encoding"));
}

TEST_CASE("a pair file past a limit is refused where it passes it") {
  const test::ScratchFolder folder;
  const auto refused = [&](Kind kind, const std::string& content, const char* message) {
    INFO(message);
    const auto path = folder.write("pairs", content);
    CHECK(test::is_refused_within(512, message, [&] { samples_at(path, {kind}); }));
  };
  // Each ends in a syntax error, which a parser that built the whole value would name instead.
  refused(Kind::triples, R"({"a":)" + std::string(100'000, '['), "nested more than 64 deep");
  std::string keys = "{";
  std::string items = R"(["a",)";
  std::string labels = "query,title,label\n";
  for (int i = 0; i <= 10'000; ++i) {
    keys += detail::text("\"k", i, "\":0,");
    items += "0,";
    labels += detail::text("a,b,class", i, "\n");
  }
  refused(Kind::triples, keys, "1000 keys at most");
  refused(Kind::triples, items, "1000 items at most");
  refused(Kind::triples, std::string(2000, '\t') + "a\tb", "1000 columns at most");
  // As cells, these would take a GiB.
  const auto commas = folder.write("commas", std::string(17 << 20, ','));
  CHECK(test::is_refused_within(512, "line 1: a row can have 1000000 cells",
                                [&] { samples_at(commas, {.delimiter = ','}); }));
  refused(Kind::labeled, labels, "line 10002: there are more than 10000 different labels");
}

TEST_CASE("any texts come back from any order of named columns, in a table or in JSON Lines") {
  std::mt19937 random(18);
  const std::vector<std::string> pieces{"a", "7", " ", ",", ";", "\"", "{", "\\", "é", "label", "0.5"};
  for (int trial = 0; trial < 90; ++trial) {
    std::vector<std::string> names{"sentence1", "sentence2", "score", "pair_id", "remark"};
    for (std::size_t i = 1; i < names.size(); ++i) std::swap(names[i], names[random() % (i + 1)]);
    const bool is_json = trial % 3 == 0;
    const char delimiter = trial % 3 == 1 ? ',' : '\t';
    std::string content;
    std::string expected;
    for (const std::string& name : names) content += is_json ? "" : name + (name == names.back() ? '\n' : delimiter);
    for (auto rows = 1 + random() % 5; rows > 0; --rows) {
      nlohmann::ordered_json row;
      for (const std::string& name : names) {
        std::string cell = "x";
        for (auto count = random() % 6; count > 0; --count) cell += pieces[random() % pieces.size()];
        cell += 'y';
        if (name == "score") cell = detail::text(static_cast<double>(random() % 41) / 4 - 5);
        row[name] = cell;
        if (!is_json)
          content += '"' + test::replaced(cell, "\"", "\"\"") + '"' + (name == names.back() ? '\n' : delimiter);
      }
      if (is_json) content += row.dump(-1, ' ', true) + '\n';
      const auto cell = [&](const char* name) { return row[name].get<std::string>(); };
      expected += cell("sentence1") + '|' + cell("sentence2") + '|' + cell("score") + ';';
    }
    check_samples(Kind::scored, expected, {content});
  }
}
