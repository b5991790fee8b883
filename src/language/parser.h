// The abstract syntax tree of the value of a statement. Names are not resolved, since they may be declared later.
#pragma once

#include "language/lexer.h"

typedef enum {
  SYNTAX_NUMBER,
  SYNTAX_NAME,
  SYNTAX_FILE,
  SYNTAX_CALL,        // name(children)
  SYNTAX_INDEX,       // child[children]
  SYNTAX_VECTOR,      // [children]
  SYNTAX_NEGATION,    // -child
  SYNTAX_NOT,         // not child
  SYNTAX_ARITHMETIC,  // children joined from the left by + and -, by * and /, or by one ^
  SYNTAX_COMPARISON,  // children joined by comparisons
  SYNTAX_LOGIC,       // children joined by `and` or by `or`
  SYNTAX_RANGE,       // child..child
  SYNTAX_ASSIGNMENT,  // child = child
  SYNTAX_LIST,        // children separated by commas
} SyntaxKind;

typedef struct Syntax Syntax;
struct Syntax {
  SyntaxKind kind;
  Location location;     // of its start
  Token operator_token;  // the operator between this node and its preceding sibling
  double number;
  char *name;
  int count;
  Syntax **children;
};

typedef struct {
  const Syntax *selector;  // the SYNTAX_LIST before the colon, or nullptr
  const Syntax *items;     // a SYNTAX_LIST
} StatementSyntax;

// The new nodes are added to `owner`, whose element destructor must be syntax_free.
[[nodiscard]] bool parse_statement(const Statement *statement, Grammar grammar, GPtrArray *owner,
                                   StatementSyntax *syntax, Error *error);
void syntax_free(gpointer syntax);

bool syntax_is_name(const Syntax *syntax, const char *name);
