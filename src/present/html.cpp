#include "present/html.hpp"

#include "present/text.hpp"

namespace gpuwhy {
namespace {

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : text) html += c == '<' ? "&lt;" : c == '&' ? "&amp;" : std::string(1, c);
  return html;
}

}  // namespace

std::string html_report(const Recording& recording, const Diagnosis& diagnosis) {
  return "<!doctype html>\n<meta charset=\"utf-8\">\n<title>gpuwhy</title>\n<pre>" +
         escaped(text_report(recording, diagnosis, {}, Detail::all)) + "</pre>\n";
}

}  // namespace gpuwhy
