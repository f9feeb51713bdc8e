/* A query as data. CalQLParser makes one, and a program may fill or change it. */
#ifndef CALI_QUERYSPEC_H
#define CALI_QUERYSPEC_H

#include <map>
#include <string>
#include <vector>

namespace cali {

namespace impl {

struct FunctionSignature {
    int id;
    const char* name;
    int min_args, max_args;
    const char** args;
};

/* Before C++17, only a template can define its constants in a header. */
template <typename Unused> struct Terminator {
    static const FunctionSignature FunctionSignatureTerminator;
};

template <typename Unused> const FunctionSignature Terminator<Unused>::FunctionSignatureTerminator = { -1, nullptr, -1, -1, nullptr };

} // namespace impl

struct QuerySpec : impl::Terminator<void> {
    /* An operator or a format. Aggregator, Preprocessor and FormatProcessor list them, up to FunctionSignatureTerminator. */
    using FunctionSignature = impl::FunctionSignature;

    /* The items of a clause. `use_path` stands for the name "path" among them. */
    template <typename Item> struct SelectionList {
        enum SelectionOpt { Default, None, All, List };

        SelectionOpt selection;
        std::vector<Item> list;
        bool use_path;
    };

    /* A call of an operator, in SELECT or in LET. */
    struct AggregationOp {
        AggregationOp() = default;
        AggregationOp(const FunctionSignature& function, const std::vector<std::string>& arguments = {}) : op(function), args(arguments) {}

        FunctionSignature op = FunctionSignatureTerminator;
        std::vector<std::string> args;
    };

    struct SortSpec {
        enum Order { None, Ascending, Descending };

        SortSpec(const std::string& name, Order direction = Ascending) : order(direction), attribute(name) {}

        Order order;
        std::string attribute;
    };

    struct Condition {
        enum Op { None, Exist, NotExist, Equal, NotEqual, LessThan, GreaterThan, LessOrEqual, GreaterOrEqual };

        Condition() = default;
        Condition(Op comparison, const std::string& name, const std::string& text) : op(comparison), attr_name(name), value(text) {}

        Op op = None;
        std::string attr_name, value;
    };

    /* The default is the format cali. */
    struct FormatSpec {
        enum Opt { Default, User };

        Opt opt;
        FunctionSignature formatter;
        std::map<std::string, std::string> kwargs;
    };

    /* LET target = op IF cond */
    struct PreprocessSpec {
        std::string target;
        AggregationOp op;
        Condition cond;
    };

    using AggregationSelection = SelectionList<AggregationOp>;
    using AttributeSelection = SelectionList<std::string>;
    using FilterSelection = SelectionList<Condition>;
    using SortSelection = SelectionList<SortSpec>;

    AggregationSelection aggregate {}; /* Default and All are count(). With None, records pass one by one. */
    AttributeSelection groupby {};     /* Default and All are all that a record has in the tree. */
    AttributeSelection select {};
    FilterSelection filter {};
    SortSelection sort {};
    FormatSpec format {};
    std::map<std::string, std::string> aliases, units; /* by the name of a column */
    std::vector<PreprocessSpec> preprocess_ops;
    std::size_t limit = std::string::npos;
};

} // namespace cali

#endif
