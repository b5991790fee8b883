// XDMF lists sizes, origins and spacings in the order z, y, x. Unused axes have one point.
#include "output/xdmf.h"

#include "output/quantities.h"

typedef struct {
  GString *text;
  const OutputGrid *grid;
  const char *file_name;
  char shape[48];
} XdmfDocument;

// Escapes the arguments, which may contain the user's names.
static void G_GNUC_PRINTF(2, 3) append_markup(XdmfDocument *document, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *markup = g_markup_vprintf_escaped(format, arguments);
  va_end(arguments);
  g_string_append(document->text, markup);
}

#define DOUBLE_DATA_ITEM(format) \
  "        <DataItem NumberType=\"Float\" Precision=\"8\" Format=\"" format "\" Dimensions="

static void append_uniform_grid(XdmfDocument *document) {
  const OutputGrid *grid = document->grid;
  double origin[MAX_PLOT_AXES] = {0, 0, 0}, spacing[MAX_PLOT_AXES] = {1, 1, 1};
  for (int i = 0; i < grid->plot_axis_count; i++) {
    const Axis *axis = &grid->problem->axes[grid->plot_axes[i]];
    origin[i] = axis->low;
    spacing[i] = (axis->high - axis->low) / (grid->counts[grid->plot_axes[i]] - 1);
  }
  append_markup(document, "      <Topology TopologyType=\"3DCoRectMesh\" Dimensions=\"%s\"/>\n", document->shape);
  append_markup(document, "      <Geometry GeometryType=\"ORIGIN_DXDYDZ\">\n");
  append_markup(document, DOUBLE_DATA_ITEM("XML") "\"3\">%.17g %.17g %.17g</DataItem>\n", origin[2], origin[1],
                origin[0]);
  append_markup(document, DOUBLE_DATA_ITEM("XML") "\"3\">%.17g %.17g %.17g</DataItem>\n", spacing[2], spacing[1],
                spacing[0]);
  append_markup(document, "      </Geometry>\n");
}

// A rectilinear grid with time along x, because the output times need not be equally spaced.
static void append_time_grid(XdmfDocument *document) {
  int axis = document->grid->plot_axes[0];
  append_markup(document, "      <Topology TopologyType=\"3DRectMesh\" Dimensions=\"%s\"/>\n", document->shape);
  append_markup(document, "      <Geometry GeometryType=\"VXVYVZ\">\n");
  append_markup(document, DOUBLE_DATA_ITEM("HDF") "\"%d\">./%s:/grid/%s</DataItem>\n", document->grid->counts[axis],
                document->file_name, document->grid->problem->axes[axis].name);
  append_markup(document,
                DOUBLE_DATA_ITEM("XML") "\"1\">0</DataItem>\n" DOUBLE_DATA_ITEM("XML") "\"1\">0</DataItem>\n");
  append_markup(document, "      </Geometry>\n");
}

static const char *get_cell_type(const OutputGrid *grid) {
  static const char *const CELL_TYPES[MAX_PLOT_AXES][2] = {
      {"Polyline", "Polyline"}, {"Quadrilateral", "Triangle"}, {"Hexahedron", "Tetrahedron"}};
  return CELL_TYPES[grid->plot_axis_count - 1][grid->mesh.corner_count == grid->plot_axis_count + 1];
}

static void append_unstructured_mesh(XdmfDocument *document) {
  const OutputGrid *grid = document->grid;
  int corner_count = grid->mesh.corner_count;
  append_markup(document,
                "      <Topology TopologyType=\"%s\" NumberOfElements=\"%" PRId64 "\" NodesPerElement=\"%d\">\n",
                get_cell_type(grid), grid->cell_count, corner_count);
  append_markup(document,
                "        <DataItem NumberType=\"Int\" Precision=\"8\" Format=\"HDF\" Dimensions=\"%" PRId64
                " %d\">./%s:/mesh/cells</DataItem>\n",
                grid->cell_count, corner_count, document->file_name);
  append_markup(document, "      </Topology>\n      <Geometry GeometryType=\"XYZ\">\n");
  append_markup(document, DOUBLE_DATA_ITEM("HDF") "\"%s 3\">./%s:/mesh/points</DataItem>\n", document->shape,
                document->file_name);
  append_markup(document, "      </Geometry>\n");
}

static void append_frame(XdmfDocument *document, const GArray *quantities, int frame) {
  const OutputGrid *grid = document->grid;
  append_markup(document, "    <Grid Name=\"solution\" GridType=\"Uniform\">\n");
  if (grid->frame_axis >= 0) {
    append_markup(document, "      <Time Value=\"%.17g\"/>\n", grid->coordinates[grid->frame_axis][frame]);
  }
  (grid->vertex_count                               ? append_unstructured_mesh
   : grid->plot_axes[0] == grid->problem->time_axis ? append_time_grid
                                                    : append_uniform_grid)(document);
  for (guint i = 0; i < quantities->len; i++) {
    const OutputQuantity *quantity = &g_array_index(quantities, OutputQuantity, i);
    append_markup(document, "      <Attribute Name=\"%s\" AttributeType=\"%s\" Center=\"Node\">\n", quantity->label,
                  quantity->component_count == 1   ? "Scalar"
                  : quantity->component_count == 3 ? "Vector"
                                                   : "Tensor");
    append_markup(document, DOUBLE_DATA_ITEM("HDF") "\"%s%s\">./%s:%s/%d</DataItem>\n", document->shape,
                  quantity->component_count == 1   ? ""
                  : quantity->component_count == 3 ? " 3"
                                                   : " 9",
                  document->file_name, quantity->group, frame);
    append_markup(document, "      </Attribute>\n");
  }
  append_markup(document, "    </Grid>\n");
}

char *xdmf_create_document(const OutputGrid *grid, const char *file_name) {
  XdmfDocument document = {.text = g_string_new(""), .grid = grid, .file_name = file_name};
  int counts[MAX_PLOT_AXES] = {1, 1, 1};
  for (int i = 0; i < grid->plot_axis_count; i++) counts[i] = grid->counts[grid->plot_axes[i]];
  g_snprintf(document.shape, sizeof document.shape, "%d %d %d", counts[2], counts[1], counts[0]);
  if (grid->vertex_count) g_snprintf(document.shape, sizeof document.shape, "%" PRId64, grid->vertex_count);

  g_autoptr(GArray) quantities = quantities_create_for_grid(grid);
  bool is_animation = grid->frame_axis >= 0;
  append_markup(&document, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<Xdmf Version=\"2.0\">\n<Domain>\n");
  if (is_animation)
    append_markup(&document, "  <Grid Name=\"times\" GridType=\"Collection\" CollectionType=\"Temporal\">\n");
  for (int i = 0; i < output_grid_get_frame_count(grid); i++) append_frame(&document, quantities, i);
  if (is_animation) append_markup(&document, "  </Grid>\n");
  append_markup(&document, "</Domain>\n</Xdmf>\n");
  return g_string_free(document.text, FALSE);
}
