// A recursive descent parser. The grammar, from the lowest precedence to the highest:
//
//   item        range ["=" range]                  (before a colon, "=" is a comparison instead)
//   range       disjunction [".." disjunction]
//   disjunction conjunction {"or" conjunction}
//   conjunction negation {"and" negation}
//   negation    "not" negation | sum {comparison sum}
//   sum         product {("+" | "-") product}
//   product     signed {("*" | "/") signed}
//   signed      ("+" | "-") signed | indexed ["^" signed]
//   indexed     primary {"[" items "]"}
//   primary     number | file | name | name "(" items ")" | "(" disjunction ")" | "[" items "]"
//
// A chain of operators of equal precedence is one node, so the depth of the tree does not grow with its length.
#include "language/parser.h"

#include <string.h>

constexpr int MAX_NESTING = 200;

typedef struct {
  const Token *next;
  bool in_selector;
  int depth;
  GPtrArray *owner;
  Error *error;
} Parser;

typedef Syntax *ParserRule(Parser *parser);
static ParserRule parse_disjunction, parse_item, parse_negation, parse_signed;

void syntax_free(gpointer syntax) {
  g_free(((Syntax *)syntax)->name);
  g_free(((Syntax *)syntax)->children);
  g_free(syntax);
}

bool syntax_is_name(const Syntax *syntax, const char *name) {
  return syntax->kind == SYNTAX_NAME && strcmp(syntax->name, name) == 0;
}

static Syntax *create_node(Parser *parser, SyntaxKind kind, Location location) {
  Syntax *syntax = g_new0(Syntax, 1);
  syntax->kind = kind;
  syntax->location = location;
  g_ptr_array_add(parser->owner, syntax);
  return syntax;
}

// Returns `parent`, or nullptr if `child` is nullptr after a parse error.
static Syntax *append_child(Syntax *parent, Syntax *child) {
  if (!child) return nullptr;
  bool full = (parent->count & (parent->count - 1)) == 0;  // the capacity is a power of two
  if (full) parent->children = g_renew(Syntax *, parent->children, MAX(1, 2 * parent->count));
  parent->children[parent->count++] = child;
  return parent;
}

static Syntax *create_parent(Parser *parser, SyntaxKind kind, Syntax *first) {
  return append_child(create_node(parser, kind, first->location), first);
}

static bool accept_token(Parser *parser, TokenKind kind) {
  if (parser->next->kind != kind) return false;
  parser->next++;
  return true;
}

static const char *get_token_text(const Token *token) {
  return token->location.statement->value + token->location.offset;
}

static Syntax *raise_syntax_error(Parser *parser, const char *expected, const char *hint) {
  const Token *token = parser->next;
  if (token->kind == TOKEN_END) {
    error_set_at(parser->error, token->location, "expected %s, but the statement ends here%s", expected, hint);
  } else {
    error_set_at(parser->error, token->location, "expected %s, not '%.*s'%s", expected, token->length,
                 get_token_text(token), hint);
  }
  return nullptr;
}

// Consumes the token that must follow a complete expression.
static bool expect_token(Parser *parser, TokenKind kind, const char *expected) {
  if (accept_token(parser, kind)) return true;
  TokenKind actual = parser->next->kind;
  bool is_operand = actual == TOKEN_NUMBER || actual == TOKEN_NAME || actual == TOKEN_OPEN;
  raise_syntax_error(parser, expected,
                     is_operand               ? "; is an operator such as * missing?"
                     : actual == TOKEN_ASSIGN ? "; to compare, write =="
                                              : "");
  return false;
}

static Syntax *parse_nested(Parser *parser, ParserRule *rule) {
  if (parser->depth == MAX_NESTING) {
    error_set_at(parser->error, parser->next->location, "the expression is nested more than %d deep", MAX_NESTING);
    return nullptr;
  }
  parser->depth++;
  Syntax *syntax = rule(parser);
  parser->depth--;
  return syntax;
}

// Whether the second argument of `call` is a boundary selector, in which '=' is a comparison.
static bool takes_selector(const Syntax *call) {
  return call->kind == SYNTAX_CALL &&
         g_strv_contains((const char *[]){"integral", "maximum", "minimum", nullptr}, call->name);
}

static Syntax *parse_items(Parser *parser, Syntax *parent) {
  const bool in_selector = parser->in_selector;
  do {
    parser->in_selector = in_selector || (parent->count == 1 && takes_selector(parent));
    if (!append_child(parent, parse_nested(parser, parse_item))) return nullptr;
  } while (accept_token(parser, TOKEN_COMMA));
  parser->in_selector = in_selector;
  return parent;
}

static Syntax *parse_bracketed(Parser *parser, Syntax *parent) {
  return parse_items(parser, parent) && expect_token(parser, TOKEN_CLOSE_BRACKET, "',' or ']'") ? parent : nullptr;
}

static Syntax *parse_name_or_call(Parser *parser, const Token *token) {
  Syntax *syntax = create_node(parser, accept_token(parser, TOKEN_OPEN) ? SYNTAX_CALL : SYNTAX_NAME, token->location);
  syntax->name = g_strndup(get_token_text(token), token->length);
  if (syntax->kind == SYNTAX_NAME) return syntax;
  return parse_items(parser, syntax) && expect_token(parser, TOKEN_CLOSE, "',' or ')'") ? syntax : nullptr;
}

static Syntax *parse_primary(Parser *parser) {
  const Token *token = parser->next;
  if (accept_token(parser, TOKEN_NUMBER)) {
    Syntax *number = create_node(parser, SYNTAX_NUMBER, token->location);
    number->number = token->number;
    return number;
  }
  if (accept_token(parser, TOKEN_FILE)) {
    Syntax *file = create_node(parser, SYNTAX_FILE, token->location);
    file->name = g_strndup(get_token_text(token), token->length);
    return file;
  }
  if (accept_token(parser, TOKEN_NAME)) return parse_name_or_call(parser, token);
  if (accept_token(parser, TOKEN_OPEN_BRACKET))
    return parse_bracketed(parser, create_node(parser, SYNTAX_VECTOR, token->location));
  if (!accept_token(parser, TOKEN_OPEN)) return raise_syntax_error(parser, "a number, a name or '('", "");
  Syntax *inner = parse_nested(parser, parse_disjunction);
  return inner && expect_token(parser, TOKEN_CLOSE, "')'") ? inner : nullptr;
}

static Syntax *parse_indexed(Parser *parser) {
  Syntax *syntax = parse_primary(parser);
  while (syntax && accept_token(parser, TOKEN_OPEN_BRACKET))
    syntax = parse_bracketed(parser, create_parent(parser, SYNTAX_INDEX, syntax));
  return syntax;
}

// Consumes the next operator, and appends the operand after it to `chain`.
static Syntax *extend_chain(Parser *parser, Syntax *chain, ParserRule *rule) {
  Token operator_token = *parser->next++;
  Syntax *operand = rule(parser);
  if (operand) operand->operator_token = operator_token;
  return append_child(chain, operand);
}

static Syntax *parse_nested_signed(Parser *parser) { return parse_nested(parser, parse_signed); }

static Syntax *parse_signed(Parser *parser) {
  Location start = parser->next->location;
  if (accept_token(parser, TOKEN_PLUS)) return parse_nested_signed(parser);
  if (accept_token(parser, TOKEN_MINUS))
    return append_child(create_node(parser, SYNTAX_NEGATION, start), parse_nested_signed(parser));
  Syntax *base = parse_indexed(parser);
  if (!base || parser->next->kind != TOKEN_POWER) return base;
  return extend_chain(parser, create_parent(parser, SYNTAX_ARITHMETIC, base), parse_nested_signed);
}

static bool next_is_between(const Parser *parser, TokenKind first, TokenKind last) {
  return parser->next->kind >= first && parser->next->kind <= last;
}

// Parses operands joined by any of the token kinds `first` to `last`.
static Syntax *parse_chain(Parser *parser, SyntaxKind kind, TokenKind first, TokenKind last, ParserRule *rule) {
  Syntax *operand = rule(parser);
  if (!operand || !next_is_between(parser, first, last)) return operand;
  Syntax *chain = create_parent(parser, kind, operand);
  while (chain && next_is_between(parser, first, last)) chain = extend_chain(parser, chain, rule);
  return chain;
}

static Syntax *parse_product(Parser *parser) {
  return parse_chain(parser, SYNTAX_ARITHMETIC, TOKEN_TIMES, TOKEN_DIVIDE, parse_signed);
}

static Syntax *parse_sum(Parser *parser) {
  return parse_chain(parser, SYNTAX_ARITHMETIC, TOKEN_PLUS, TOKEN_MINUS, parse_product);
}

static Syntax *parse_negation(Parser *parser) {
  Location start = parser->next->location;
  if (accept_token(parser, TOKEN_NOT))
    return append_child(create_node(parser, SYNTAX_NOT, start), parse_nested(parser, parse_negation));
  TokenKind first = parser->in_selector ? TOKEN_ASSIGN : TOKEN_EQUAL;
  return parse_chain(parser, SYNTAX_COMPARISON, first, TOKEN_GREATER_EQUAL, parse_sum);
}

static Syntax *parse_conjunction(Parser *parser) {
  return parse_chain(parser, SYNTAX_LOGIC, TOKEN_AND, TOKEN_AND, parse_negation);
}

static Syntax *parse_disjunction(Parser *parser) {
  return parse_chain(parser, SYNTAX_LOGIC, TOKEN_OR, TOKEN_OR, parse_conjunction);
}

static Syntax *parse_range(Parser *parser) {
  Syntax *low = parse_disjunction(parser);
  if (!low || parser->next->kind != TOKEN_RANGE) return low;
  return extend_chain(parser, create_parent(parser, SYNTAX_RANGE, low), parse_disjunction);
}

static Syntax *parse_item(Parser *parser) {
  Syntax *left = parse_range(parser);
  if (!left) return nullptr;
  // In a selector, the `i = 1` of sum(i = 1..3, ...) has been parsed as a comparison.
  Syntax *low = left->kind == SYNTAX_RANGE ? left->children[0] : nullptr;
  if (low && low->kind == SYNTAX_COMPARISON && low->count == 2 &&
      low->children[1]->operator_token.kind == TOKEN_ASSIGN) {
    left->children[0] = low->children[1];
    left->operator_token = low->children[1]->operator_token;
    return append_child(create_parent(parser, SYNTAX_ASSIGNMENT, low->children[0]), left);
  }
  if (parser->next->kind != TOKEN_ASSIGN) return left;
  return extend_chain(parser, create_parent(parser, SYNTAX_ASSIGNMENT, left), parse_range);
}

static Syntax *parse_list(Parser *parser, TokenKind end, const char *expected) {
  Syntax *list = parse_items(parser, create_node(parser, SYNTAX_LIST, parser->next->location));
  if (list && parser->next->kind == TOKEN_ASSIGN) return raise_syntax_error(parser, expected, "; an item has one '='");
  if (list && parser->next->kind == TOKEN_COLON && end != TOKEN_COLON) {
    return raise_syntax_error(parser, expected, "; this statement takes no colon, or only one");
  }
  return list && expect_token(parser, end, expected) ? list : nullptr;
}

// Rewrites `i = 1..n: a = b` as each(i = 1..n, a) = each(i = 1..n, b).
static bool desugar_index_ranges(Parser *parser, const Syntax *ranges, const Syntax *items) {
  for (int r = ranges->count - 1; r >= 0; r--) {
    Syntax *range = ranges->children[r];
    if (range->kind != SYNTAX_ASSIGNMENT || range->children[1]->kind != SYNTAX_RANGE || r >= 2) {
      return error_set_at(
          parser->error, range->location,
          "before a colon, -%s takes only one or two ranges such as i = 1..10; locations are for -boundary and -point",
          range->location.statement->name);
    }
    for (int i = 0; i < 2 * items->count; i++) {
      if (items->children[i / 2]->kind != SYNTAX_ASSIGNMENT) continue;
      Syntax **side = &items->children[i / 2]->children[i % 2];
      Syntax *each = append_child(append_child(create_node(parser, SYNTAX_CALL, (*side)->location), range), *side);
      each->name = g_strdup("each"), each->operator_token = (*side)->operator_token;
      *side = each;
    }
  }
  return true;
}

bool parse_statement(const Statement *statement, Grammar grammar, GPtrArray *owner, StatementSyntax *syntax,
                     Error *error) {
  const bool has_selector = grammar == GRAMMAR_SELECTOR ||
                            ((grammar == GRAMMAR_NAMED || grammar == GRAMMAR_INDEXED) && strchr(statement->value, ':'));
  g_autoptr(GArray) tokens = lexer_tokenize(statement, grammar, error);
  if (!tokens) return false;
  Parser parser = {.next = (const Token *)tokens->data, .in_selector = has_selector, .owner = owner, .error = error};
  Location start = parser.next->location;
  if (parser.next->kind == TOKEN_END) return error_set_at(error, start, "-%s needs a value", statement->name);
  *syntax = (StatementSyntax){};
  if (has_selector) {
    if (!strchr(statement->value, ':')) {
      return error_set_at(error, start, "-%s needs a location and a colon first, as in \"x = 0: u = 1\"",
                          statement->name);
    }
    syntax->selector = parse_list(&parser, TOKEN_COLON, "':'");
    if (!syntax->selector) return false;
    parser.in_selector = false;
  }
  syntax->items = parse_list(&parser, TOKEN_END, "',' or the end of the statement");
  return syntax->items && (grammar != GRAMMAR_INDEXED || !has_selector ||
                           desugar_index_ranges(&parser, syntax->selector, syntax->items));
}
