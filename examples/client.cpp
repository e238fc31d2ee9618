// Classify image files through `cel-edge serve`, with libcurl and nlohmann/json.
//
//   g++ -std=c++17 client.cpp -o client -lcurl
//   ./client http://127.0.0.1:8000 scan.dcm ...
//
// The token, if the service has one, comes from the environment variable CEL_EDGE_TOKEN.
// The exit status is 0 if every file was classified, 1 if any was not, and 2 for a wrong call.

#include <curl/curl.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <thread>

using Row = nlohmann::ordered_json;

// One connection, which is kept open between images. Give each thread a client of its own.
class Client {
 public:
  Client(const std::string& url, const char* token) {
    headers_.reset(curl_slist_append(nullptr, "Content-Type: application/octet-stream"));
    if (!curl_ || !headers_) throw std::runtime_error("libcurl did not start");
    curl_easy_setopt(curl_.get(), CURLOPT_URL, (url + "/predict").c_str());
    curl_easy_setopt(curl_.get(), CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(curl_.get(), CURLOPT_PROXY, "");  // no proxy that the environment names may see an image
    curl_easy_setopt(curl_.get(), CURLOPT_TIMEOUT, 120L);
    curl_easy_setopt(curl_.get(), CURLOPT_WRITEFUNCTION, append);
    if (token) {
      curl_easy_setopt(curl_.get(), CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      curl_easy_setopt(curl_.get(), CURLOPT_XOAUTH2_BEARER, token);
    }
  }

  // The row for a file's bytes. A refusal is a row too, with the status "error".
  Row predict(const std::string& image) {
    constexpr int attempts = 5;
    for (int attempt = 1;; ++attempt) {
      std::string answer;
      curl_easy_setopt(curl_.get(), CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(image.size()));
      curl_easy_setopt(curl_.get(), CURLOPT_POSTFIELDS, image.data());
      curl_easy_setopt(curl_.get(), CURLOPT_WRITEDATA, &answer);
      const CURLcode result = curl_easy_perform(curl_.get());
      if (result != CURLE_OK) throw std::runtime_error(curl_easy_strerror(result));

      long code = 0;
      curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
      const bool queue_is_full = code == 429;
      if (!queue_is_full || attempt == attempts) return Row::parse(answer);
      std::this_thread::sleep_for(std::chrono::seconds(1));
    }
  }

 private:
  static size_t append(char* data, size_t size, size_t count, void* text) {
    static_cast<std::string*>(text)->append(data, size * count);
    return size * count;
  }

  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
};

std::string read_file(const char* path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("the file cannot be opened");
  return {std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>()};
}

// Act on an answer only when its status is "ok". Every other image goes to a person.
std::string describe(const Row& row) {
  const std::string status = row.at("status");
  if (status == "error") throw std::runtime_error(row.at("error").get<std::string>());
  if (!row.value("findings", Row()).is_null()) {
    std::string text;
    for (const auto& [name, finding] : row.at("findings").items()) {
      std::string answer = "refer";
      if (finding.at("status") == "ok") answer = finding.at("present").get<bool>() ? "present" : "absent";
      text += (text.empty() ? "" : ", ") + name + " " + answer;
    }
    return text;
  }
  if (status != "ok") return "refer (" + status + ")";
  return row.at("label").get<std::string>();
}

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: client URL FILE...\n";
    return 2;
  }
  curl_global_init(CURL_GLOBAL_DEFAULT);
  Client client(argv[1], std::getenv("CEL_EDGE_TOKEN"));
  int exit_status = 0;
  for (int index = 2; index < argc; ++index) {
    try {
      const std::string answer = describe(client.predict(read_file(argv[index])));
      std::cout << argv[index] << ": " << answer << "\n";
    } catch (const std::exception& error) {
      std::cerr << argv[index] << ": " << error.what() << "\n";
      exit_status = 1;
    }
  }
  return exit_status;
}
