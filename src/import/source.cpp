#include "import/source.hpp"

namespace gpuwhy {

sqlite::Database* Source::database() {
  if (!database_ && sqlite::is_database(input.head())) database_ = std::make_unique<sqlite::Database>(input);
  return database_.get();
}

void Source::note_cut(Recording& recording) {
  recording.add_notice("The file is cut short or damaged, and was read as far as it goes.");
  recording.add_loss(LossKind::cut_file, {});
}

}  // namespace gpuwhy
