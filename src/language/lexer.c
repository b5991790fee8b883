#include "language/lexer.h"

#include <math.h>
#include <string.h>

constexpr int MAX_NAME_LENGTH = 200;

typedef struct {
  const char *text;
  TokenKind kind;
} TokenSpelling;

static const TokenSpelling KEYWORDS[] = {{"and", TOKEN_AND}, {"or", TOKEN_OR}, {"not", TOKEN_NOT}};

// An operator precedes any that is a prefix of it, so that the longest match wins.
static const TokenSpelling OPERATORS[] = {
    {"==", TOKEN_EQUAL},  {"!=", TOKEN_NOT_EQUAL}, {"<=", TOKEN_LESS_EQUAL},  {">=", TOKEN_GREATER_EQUAL},
    {"**", TOKEN_POWER},  {"..", TOKEN_RANGE},     {"=", TOKEN_ASSIGN},       {"<", TOKEN_LESS},
    {">", TOKEN_GREATER}, {"+", TOKEN_PLUS},       {"-", TOKEN_MINUS},        {"*", TOKEN_TIMES},
    {"/", TOKEN_DIVIDE},  {"^", TOKEN_POWER},      {",", TOKEN_COMMA},        {":", TOKEN_COLON},
    {"(", TOKEN_OPEN},    {")", TOKEN_CLOSE},      {"[", TOKEN_OPEN_BRACKET}, {"]", TOKEN_CLOSE_BRACKET},
};

// Invalid characters that are common in text pasted from a paper or from another language, with a hint for each.
static const struct {
  const char *characters, *hint;
} CONFUSABLES[] = {
    {"\u2212\u2010\u2011\u2012\u2013\u2014", "it is a Unicode minus or dash; type a plain -"},
    {"\u2018\u2019\u201c\u201d\u201e", "it is a curly quote; type a plain \""},
    {"\u00a0\u2009\u202f\u200b", "it is a Unicode space; type a plain one"},
    {"\u00d7\u00b7\u22c5\u2217", "write * for a product"},
    {"\u00b2\u00b3", "write a power as x^2"},
    {"\u2264\u2265", "write <= or >="},
    {"\u03c0", "write pi"},
    {"&|!", "write and, or, not"},
    {"{}", "group with ( and )"},
    {";", "separate items with a comma"},
    {"'", "write a derivative as u_x"},
};

static bool raise_character_error(Location location, Error *error) {
  const char *text = location.statement->value + location.offset;
  gunichar character = g_utf8_get_char_validated(text, -1);
  if (!g_unichar_validate(character)) {
    return error_set_at(error, location, "unexpected byte 0x%02X; the input must be ASCII or UTF-8", (guchar)*text);
  }
  const char *hint = g_unichar_isalpha(character) ? "names use ASCII letters, digits and _" : nullptr;
  for (size_t i = 0; i < G_N_ELEMENTS(CONFUSABLES); i++) {
    if (g_utf8_strchr(CONFUSABLES[i].characters, -1, character)) hint = CONFUSABLES[i].hint;
  }
  int printable_length = g_unichar_isprint(character) ? (int)(g_utf8_next_char(text) - text) : 0;
  return error_set_at(error, location, "unexpected character '%.*s' (U+%04X)%s%s", printable_length, text, character,
                      hint ? ": " : "", hint ? hint : "");
}

static int count_digits(const char *text) { return (int)strspn(text, "0123456789"); }

static bool read_number(const char *text, Token *token, Error *error) {
  int length = count_digits(text);
  if (text[length] == '.' && text[length + 1] != '.')
    length += 1 + count_digits(text + length + 1);  // the dot of 0..1 is not a decimal point
  if (g_ascii_tolower(text[length]) == 'e') {
    int exponent = length + 1 + (text[length + 1] == '+' || text[length + 1] == '-');
    if (g_ascii_isdigit(text[exponent])) length = exponent + count_digits(text + exponent);
  }
  g_autofree char *digits = g_strndup(text, length);
  token->kind = TOKEN_NUMBER;
  token->length = length;
  token->number = g_ascii_strtod(digits, nullptr);
  return isfinite(token->number) || error_set_at(error, token->location, "the number %s is too large", digits);
}

static bool read_name(const char *text, Token *token, Error *error) {
  while (g_ascii_isalnum(text[token->length]) || text[token->length] == '_') token->length++;
  token->kind = TOKEN_NAME;
  for (size_t i = 0; i < G_N_ELEMENTS(KEYWORDS); i++) {
    bool same_length = strlen(KEYWORDS[i].text) == (size_t)token->length;
    if (same_length && strncmp(text, KEYWORDS[i].text, token->length) == 0) token->kind = KEYWORDS[i].kind;
  }
  return token->length <= MAX_NAME_LENGTH ||
         error_set_at(error, token->location, "a name may have at most %d characters", MAX_NAME_LENGTH);
}

static bool read_token(const char *text, Token *token, Error *error) {
  if (g_ascii_isdigit(text[text[0] == '.'])) return read_number(text, token, error);
  if (g_ascii_isalpha(text[0]) || text[0] == '_') return read_name(text, token, error);
  // 0...5 is ambiguous between 0. .. 5 and 0 .. .5.
  if (strncmp(text, "...", 3) == 0) return error_set_at(error, token->location, "a range has two dots, as in 0..0.5");
  for (size_t i = 0; i < G_N_ELEMENTS(OPERATORS); i++) {
    token->kind = OPERATORS[i].kind;
    token->length = (int)strlen(OPERATORS[i].text);
    if (strncmp(text, OPERATORS[i].text, token->length) == 0) return true;
  }
  return raise_character_error(token->location, error);
}

// A file name extends to the next comma, without trailing spaces.
static void read_file_name(const char *text, Token *token) {
  token->kind = TOKEN_FILE;
  token->length = (int)strcspn(text, ",");
  while (g_ascii_isspace(text[token->length - 1])) token->length--;
}

GArray *lexer_tokenize(const Statement *statement, Grammar grammar, Error *error) {
  bool file_is_next = grammar == GRAMMAR_FILES;
  g_autoptr(GArray) tokens = g_array_new(false, false, sizeof(Token));
  for (int offset = 0;;) {
    while (g_ascii_isspace(statement->value[offset])) offset++;
    Token token = {.kind = TOKEN_END, .location = {statement, offset}};
    const char *text = statement->value + offset;
    if (file_is_next && *text && *text != ',') {
      read_file_name(text, &token);
    } else if (*text && !read_token(text, &token, error)) {
      return nullptr;
    }
    file_is_next = grammar == GRAMMAR_FILES || (grammar == GRAMMAR_TABLES && token.kind == TOKEN_ASSIGN);
    g_array_append_val(tokens, token);
    if (token.kind == TOKEN_END) return g_steal_pointer(&tokens);
    offset += token.length;
  }
}
