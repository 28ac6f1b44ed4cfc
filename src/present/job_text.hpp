#pragma once

#include "analyze/job/job.hpp"
#include "present/page.hpp"
#include "present/text.hpp"

namespace gpuwhy {

/// Where each rank's time went, and where each stands in a stall.
void put_ranks(Page& page, const job::Job& job, Detail detail);

/// The report on several files.
std::string text_report(const job::Job& job, TextStyle style, Detail detail);

}  // namespace gpuwhy
