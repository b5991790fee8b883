// Infix printing with minimal parentheses. It uses an explicit stack, since a long sum is too deep for recursion.
#include <math.h>

#include "expr/graph.h"

typedef enum {
  PRECEDENCE_OR,
  PRECEDENCE_AND,
  PRECEDENCE_NOT,
  PRECEDENCE_COMPARISON,
  PRECEDENCE_SUM,
  PRECEDENCE_PRODUCT,
  PRECEDENCE_POWER,
  PRECEDENCE_ATOM
} Precedence;

// Literal `text` or, if that is nullptr, the expression `e`, parenthesised if its precedence is below `precedence`.
typedef struct {
  const char *text;
  Expr e;
  Precedence precedence;
} PrintItem;

typedef struct {
  const Graph *graph;
  const ExprPrintOptions *options;
  GArray *stack;
  GString *text;
} ExprPrinter;

static PrintItem make_literal(const char *text) { return (PrintItem){.text = text}; }
static PrintItem make_operand(const ExprNode *node, int index, Precedence precedence) {
  return (PrintItem){nullptr, node->operands[index], precedence};
}

static void push_items(ExprPrinter *printer, int count, const PrintItem *items) {
  while (count > 0) g_array_append_vals(printer->stack, &items[--count], 1);
}

// The items of one PUSH are printed in argument order, before those of any earlier PUSH.
#define PUSH(printer, ...) \
  push_items(printer, sizeof((PrintItem[]){__VA_ARGS__}) / sizeof(PrintItem), (PrintItem[]){__VA_ARGS__})

static Precedence get_precedence(const ExprNode *node) {
  switch (node->operation) {
    case OPERATION_OR:
      return PRECEDENCE_OR;
    case OPERATION_AND:
      return PRECEDENCE_AND;
    case OPERATION_NOT:
      return PRECEDENCE_NOT;
    case OPERATION_LESS:
    case OPERATION_LESS_EQUAL:
    case OPERATION_EQUAL:
      return PRECEDENCE_COMPARISON;
    case OPERATION_ADD:
    case OPERATION_SUBTRACT:
      return PRECEDENCE_SUM;
    case OPERATION_MULTIPLY:
      return node->operands[0] == node->operands[1] ? PRECEDENCE_POWER : PRECEDENCE_PRODUCT;
    case OPERATION_DIVIDE:
      return PRECEDENCE_PRODUCT;
    case OPERATION_POWER:
      return PRECEDENCE_POWER;
    case OPERATION_CONSTANT:
      return node->value < 0 ? PRECEDENCE_PRODUCT : PRECEDENCE_ATOM;
    default:
      return PRECEDENCE_ATOM;
  }
}

static void print_constant(ExprPrinter *printer, double value) {
  if (fabs(value) == G_PI) {
    g_string_append(printer->text, value < 0 ? "-pi" : "pi");
  } else {
    g_string_append_printf(printer->text, "%.*g", printer->options->digits, value);
  }
}

static void print_channel(ExprPrinter *printer, const Channel *channel) {
  g_string_append(printer->text, printer->options->field_names[channel->field]);
  if (channel->order > 0) g_string_append_c(printer->text, '_');
  for (int i = 0; i < channel->order; i++)
    g_string_append(printer->text, printer->options->axis_names[channel->axes[i]]);
}

static void push_call(ExprPrinter *printer, const ExprNode *node) {
  PUSH(printer, make_literal(")"));
  const char *name;
  if (node->operation != OPERATION_DERIVATIVE) {
    name = operation_info[node->operation].name;
  } else if (node->axis == EXPR_NORMAL) {
    name = "dn";
  } else {
    name = "diff";
    PUSH(printer, make_literal(", "), make_literal(printer->options->axis_names[node->axis]));
  }
  for (int i = node->operand_count - 1; i > 0; i--)
    PUSH(printer, make_literal(", "), make_operand(node, i, PRECEDENCE_OR));
  PUSH(printer, make_literal(name), make_literal("("), make_operand(node, 0, PRECEDENCE_OR));
}

static void push_operator(ExprPrinter *printer, const ExprNode *node, Precedence precedence) {
  Operation operation = node->operation;
  double factor;
  if (operation == OPERATION_NOT) {
    PUSH(printer, make_literal("not "), make_operand(node, 0, PRECEDENCE_NOT));
  } else if (operation == OPERATION_MULTIPLY && precedence == PRECEDENCE_POWER) {
    PUSH(printer, make_operand(node, 0, PRECEDENCE_ATOM), make_literal("^2"));
  } else if (operation == OPERATION_MULTIPLY && expr_is_constant(printer->graph, node->operands[0], &factor) &&
             factor == -1) {
    PUSH(printer, make_literal("-"), make_operand(node, 1, PRECEDENCE_PRODUCT));
  } else {
    bool left_associative = precedence != PRECEDENCE_POWER && precedence != PRECEDENCE_COMPARISON;
    bool associative = operation == OPERATION_ADD || operation == OPERATION_MULTIPLY;
    PrintItem space = make_literal(precedence <= PRECEDENCE_SUM ? " " : "");
    PUSH(printer, make_operand(node, 0, precedence + !left_associative), space,
         make_literal(operation_info[operation].name), space, make_operand(node, 1, precedence + !associative));
  }
}

static void print_item(ExprPrinter *printer, PrintItem item) {
  if (item.text) {
    g_string_append(printer->text, item.text);
    return;
  }
  const ExprNode *node = graph_get_node(printer->graph, item.e);
  Precedence precedence = get_precedence(node);
  if (precedence < item.precedence) {
    PUSH(printer, make_literal("("), (PrintItem){nullptr, item.e, PRECEDENCE_OR}, make_literal(")"));
  } else if (node->operation == OPERATION_CONSTANT) {
    print_constant(printer, node->value);
  } else if (node->operation == OPERATION_AXIS) {
    g_string_append(printer->text, printer->options->axis_names[node->axis]);
  } else if (node->operation == OPERATION_CHANNEL) {
    print_channel(printer, &node->channel);
  } else if (precedence == PRECEDENCE_ATOM) {
    push_call(printer, node);
  } else {
    push_operator(printer, node, precedence);
  }
}

void expr_print(const Graph *graph, Expr e, const ExprPrintOptions *options, GString *text) {
  g_autoptr(GArray) stack = g_array_new(false, false, sizeof(PrintItem));
  ExprPrinter printer = {graph, options, stack, text};
  gsize limit = text->len + options->max_length;
  PUSH(&printer, (PrintItem){nullptr, e, PRECEDENCE_OR});
  while (stack->len > 0 && text->len < limit) {
    PrintItem item = g_array_index(stack, PrintItem, stack->len - 1);
    g_array_set_size(stack, stack->len - 1);
    print_item(&printer, item);
  }
  if (stack->len > 0) g_string_append(text, "...");
}
