// Hash-consed storage of expression nodes, and depth-first traversal.
#include "expr/graph.h"

#include <math.h>
#include <string.h>

struct Graph {
  GPtrArray *nodes;
  GHashTable *interned;
  GPtrArray *lookup_tables;
  gint64 work;
};

const OperationInfo operation_info[OPERATION_COUNT] = {
#define X(identifier, name, arity, kind, ...) {name, arity, KIND_##kind},
    OPERATIONS(X)
#undef X
};

bool operation_is_kind(Operation operation, OperationKind kind) {
  return operation < OPERATION_COUNT && operation_info[operation].kind == kind;
}

bool operation_is_discontinuous(Operation operation) {
  return operation_is_kind(operation, KIND_STEP) || operation_is_kind(operation, KIND_TEST);
}

// Swapped operands give the same node. The graph keeps the order that was interned first.
static bool is_commutative(Operation operation) {
  return operation == OPERATION_ADD || operation == OPERATION_MULTIPLY || operation == OPERATION_EQUAL ||
         operation == OPERATION_AND || operation == OPERATION_OR;
}

constexpr int KEY_LENGTH = EXPR_MAX_ORDER + 2;

// Writes the integers that identify `node` to `key`, and returns their count.
static int write_node_key(const ExprNode *node, int key[KEY_LENGTH]) {
  int length = 0;
  key[length++] = node->operation;
  for (int i = 0; i < node->operand_count; i++) key[length++] = node->operands[i];
  if (is_commutative(node->operation)) {
    key[1] = MIN(node->operands[0], node->operands[1]);
    key[2] = MAX(node->operands[0], node->operands[1]);
  } else if (node->operation == OPERATION_CONSTANT) {
    memcpy(&key[length], &node->value, sizeof node->value);
    length += sizeof node->value / sizeof *key;
  } else if (node->operation == OPERATION_CHANNEL) {
    key[length++] = node->channel.field;
    for (int i = 0; i < node->channel.order; i++) key[length++] = node->channel.axes[i];
  } else if (node->operation == OPERATION_AXIS || node->operation == OPERATION_DERIVATIVE) {
    key[length++] = node->axis;
  }
  return length;
}

static guint hash_node(gconstpointer node) {
  int key[KEY_LENGTH];
  int length = write_node_key(node, key);
  guint64 hash = 0;
  for (int i = 0; i < length; i++) hash = (hash + (guint)key[i] + 1) * 0x9e3779b97f4a7c15U;
  return hash >> 32;
}

static gboolean are_nodes_equal(gconstpointer a, gconstpointer b) {
  int a_key[KEY_LENGTH], b_key[KEY_LENGTH];
  int length = write_node_key(a, a_key);
  return write_node_key(b, b_key) == length && memcmp(a_key, b_key, length * sizeof *a_key) == 0;
}

int graph_add_lookup_table(Graph *graph, int count, const double *values) {
  double *table = g_rc_box_alloc((count + 1) * sizeof *table);
  table[0] = count;
  memcpy(table + 1, values, count * sizeof *table);
  g_ptr_array_add(graph->lookup_tables, table);
  return (int)graph->lookup_tables->len - 1;
}

double *graph_get_lookup_table(const Graph *graph, double index) {
  return graph->lookup_tables->pdata[index > 0 && index < graph->lookup_tables->len ? (int)index : 0];
}

Graph *graph_create(void) {
  Graph *graph = g_new0(Graph, 1);
  graph->nodes = g_ptr_array_new_with_free_func(g_free);
  graph->interned = g_hash_table_new(hash_node, are_nodes_equal);
  graph->lookup_tables = g_ptr_array_new_with_free_func(g_rc_box_release);
  graph_add_lookup_table(graph, 1, &(double){NAN});
  return graph;
}

void graph_destroy(Graph *graph) {
  if (!graph) return;
  g_hash_table_unref(graph->interned);
  g_ptr_array_unref(graph->nodes);
  g_ptr_array_unref(graph->lookup_tables);
  g_free(graph);
}

int graph_get_node_count(const Graph *graph) { return graph->nodes->len; }

void graph_add_work(Graph *graph, int work) { graph->work += work; }

bool graph_exceeds_limits(const Graph *graph) {
  return graph_get_node_count(graph) > GRAPH_MAX_SIZE || graph->work > GRAPH_MAX_WORK;
}

const ExprNode *graph_get_node(const Graph *graph, Expr e) { return graph->nodes->pdata[e]; }

static int merge_axes(int a, int b) {
  if (a == EXPR_NO_AXIS || a == b) return b;
  return b == EXPR_NO_AXIS ? a : EXPR_MANY_AXES;
}

static void derive_node_properties(const Graph *graph, ExprNode *node) {
  node->flags = node->order = node->height = 0;
  node->only_axis = node->operation == OPERATION_AXIS ? node->axis : EXPR_NO_AXIS;
  for (int i = 0; i < node->operand_count; i++) {
    const ExprNode *operand = graph_get_node(graph, node->operands[i]);
    node->flags |= operand->flags;
    node->only_axis = merge_axes(node->only_axis, operand->only_axis);
    node->order = MAX(node->order, operand->order);
    node->height = MAX(node->height, operand->height + 1);
  }
  if (node->operation == OPERATION_CHANNEL) {
    node->flags = HAS_FIELD;
    node->order = node->channel.order;
  } else if (node->operation == OPERATION_DERIVATIVE) {
    node->flags |= HAS_DERIVATIVE | (node->axis == EXPR_NORMAL ? HAS_NORMAL : 0);
    node->order++;
  } else if (operation_is_discontinuous(node->operation)) {
    node->flags |= HAS_JUMP;
  }
}

Expr graph_intern(Graph *graph, ExprNode node) {
  const ExprNode *existing = g_hash_table_lookup(graph->interned, &node);
  if (existing) return existing->id;
  node.id = graph_get_node_count(graph);
  derive_node_properties(graph, &node);
  ExprNode *stored = g_new(ExprNode, 1);
  *stored = node;
  g_ptr_array_add(graph->nodes, stored);
  g_hash_table_add(graph->interned, stored);
  return node.id;
}

// A stale `position` indexes the step of another node, or none, so the marks never need clearing.
static bool is_visited(const GArray *steps, const ExprNode *node) {
  return (guint)node->position < steps->len && g_array_index(steps, TraversalStep, node->position).node == node;
}

static void append_step(const Graph *graph, GArray *steps, ExprNode *node, int operand_count) {
  TraversalStep step = {.node = node, .operand_count = operand_count};
  for (int i = 0; i < operand_count; i++) step.operands[i] = graph_get_node(graph, node->operands[i])->position;
  node->position = steps->len;
  g_array_append_val(steps, step);
}

static bool should_descend(const TraversalOptions *options, const ExprNode *node) {
  if ((node->flags & options->required_flags) != options->required_flags) return false;
  return !options->varying_axis || (node->flags & HAS_FIELD) || node->only_axis == *options->varying_axis ||
         node->only_axis == EXPR_MANY_AXES;
}

// The unvisited operand of greatest height goes first. As in Sethi-Ullman ordering, that keeps few values live in a
// compiled program, however a long sum is associated.
static ExprNode *select_next_operand(const Graph *graph, const GArray *steps, const ExprNode *node) {
  ExprNode *next = nullptr;
  for (int i = 0; i < node->operand_count; i++) {
    ExprNode *operand = graph->nodes->pdata[node->operands[i]];
    if (!is_visited(steps, operand) && (!next || operand->height > next->height)) next = operand;
  }
  return next;
}

static int traverse_from(const Graph *graph, const TraversalOptions *options, ExprNode *root, GArray *steps) {
  if (is_visited(steps, root)) return root->position;
  g_autofree ExprNode **stack = g_new(ExprNode *, root->height + 1);
  stack[0] = root;
  for (int depth = 0; depth >= 0;) {
    ExprNode *node = stack[depth];
    bool descend = should_descend(options, node);
    ExprNode *next = descend ? select_next_operand(graph, steps, node) : nullptr;
    if (next) {
      stack[++depth] = next;
    } else {
      append_step(graph, steps, node, descend ? node->operand_count : 0);
      depth--;
    }
  }
  return root->position;
}

Traversal graph_traverse(const Graph *graph, TraversalOptions options) {
  GArray *steps = g_array_new(false, false, sizeof(TraversalStep));
  for (int i = 0; i < options.input_count; i++) append_step(graph, steps, graph->nodes->pdata[options.inputs[i]], 0);
  Traversal traversal = {.roots = g_new(int, options.root_count)};
  for (int i = 0; i < options.root_count; i++) {
    traversal.roots[i] = traverse_from(graph, &options, graph->nodes->pdata[options.roots[i]], steps);
  }
  traversal.count = steps->len;
  traversal.steps = (TraversalStep *)g_array_free(steps, false);
  return traversal;
}

void traversal_clear(Traversal *traversal) {
  g_free(traversal->steps);
  g_free(traversal->roots);
}
