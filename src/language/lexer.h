// The lexer: splits the value of a statement into tokens.
#pragma once

#include "language/location.h"

typedef enum {
  TOKEN_END,
  TOKEN_NUMBER,
  TOKEN_NAME,
  TOKEN_FILE,
  TOKEN_OR,
  TOKEN_AND,
  TOKEN_NOT,
  TOKEN_ASSIGN,
  TOKEN_EQUAL,
  TOKEN_NOT_EQUAL,
  TOKEN_LESS,
  TOKEN_LESS_EQUAL,
  TOKEN_GREATER,
  TOKEN_GREATER_EQUAL,
  TOKEN_PLUS,
  TOKEN_MINUS,
  TOKEN_TIMES,
  TOKEN_DIVIDE,
  TOKEN_POWER,
  TOKEN_RANGE,
  TOKEN_COMMA,
  TOKEN_COLON,
  TOKEN_OPEN,
  TOKEN_CLOSE,
  TOKEN_OPEN_BRACKET,
  TOKEN_CLOSE_BRACKET,
} TokenKind;

typedef struct {
  TokenKind kind;
  Location location;
  int length;
  double number;
} Token;

// The form of the value of a statement.
typedef enum {
  GRAMMAR_ITEMS,     // items
  GRAMMAR_SELECTOR,  // selector: items
  GRAMMAR_NAMED,     // [name:] items
  GRAMMAR_INDEXED,   // [index ranges:] items
  GRAMMAR_FILES,     // file names
  GRAMMAR_TABLES,    // items with a file name after each '='
} Grammar;

// Returns an array of Token terminated by TOKEN_END, which the caller frees, or nullptr on error.
GArray *lexer_tokenize(const Statement *statement, Grammar grammar, Error *error);
